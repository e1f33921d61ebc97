# The corpus is validated and copied into WORK, which is then self-contained.

SPLITS := train dev test
HELD_OUT_SPLITS := dev test
get_corpus_manifest = $(WORK)/corpus/$1/manifest.json
get_raw_file = $(WORK)/corpus/$1/$2

CORPUS_DIR.sample := $(PIPELINES_DIR)/sample
CORPUS_DIR.tvsub := $(WORK)/download/tvsub
PREFIX.train := $(or $(TRAIN),$(CORPUS_DIR.$(CORPUS))/train)
PREFIX.dev := $(or $(DEV),$(TRAIN),$(CORPUS_DIR.$(CORPUS))/dev)
PREFIX.test := $(or $(TEST),$(TRAIN),$(CORPUS_DIR.$(CORPUS))/test)

# If DEV or TEST is unset, that split is held out from TRAIN.
SPLITS_FROM_TRAIN := $(if $(TRAIN),$(strip $(if $(DEV),,dev) $(if $(TEST),,test)))
format_split_options = \
  $(if $(and $(SPLITS_FROM_TRAIN),$(filter train $(SPLITS_FROM_TRAIN),$1)),$(SPLITS_FROM_TRAIN:%=--aside=%) --part=$1)

is_downloaded = $(filter $(CORPUS_DIR.tvsub)/%,$(PREFIX.$1))
find_source_files = \
  $(if $(call is_downloaded,$1),$(CORPUS_DIR.tvsub)/manifest.json,$(call find_corpus_files,$(PREFIX.$1)))
has_gold = $(or $(call is_downloaded,$1),$(findstring .gold.,$(call list_files,$1)),\
  $(if $(call list_files,$1),,$(wildcard $(call get_raw_file,$1,gold.zh))))

$(CORPUS_DIR.tvsub)/manifest.json: $(call get_setting_files,TVSUB_REPOSITORY) | $(SETUP_FILES)
	$(call run_step,$(BIN)dp-corpus tvsub $(@D) $(call format_option,--repository,TVSUB_REPOSITORY))

# Modification times do not show that labels or references were deleted or moved in, so each split
# also depends on a list of its files.
list_suffixes = $(if $(call is_downloaded,$1),,$(sort $(patsubst $(PREFIX.$1)%,%,$(call find_source_files,$1))))
list_files = $(if $(call list_suffixes,$1),$(strip $(call list_suffixes,$1) $(call format_split_options,$1)))
get_file_list_path = $(WORK)/settings/files.$1
is_file_list_changed = \
  $(if $(call is_equal,$(call list_files,$1),$(call read_value,$(call get_file_list_path,$1))),,$(call list_files,$1))
$(SPLITS:%=$(call get_file_list_path,%)): $(call get_file_list_path,%): | $(SETUP_FILES)
	$(call write_value,$(call list_files,$*))

define corpus_rule
$(call get_file_list_path,$1): $(if $(call is_file_list_changed,$1),FORCE)
$(call get_corpus_manifest,$1): $(call get_file_list_path,$1) $(if $(call is_downloaded,$1),$(call find_source_files,$1),\
  $(call track_inputs,$(call get_corpus_manifest,$1),$(call find_source_files,$1))) \
  $(call get_setting_files,CORPUS $2 ENCODING $(if $(call format_split_options,$1),TRAIN)) | $(SETUP_FILES)
	$$(call run_step,$(BIN)dp-corpus copy $(PREFIX.$1) $$(@D) $(call format_split_options,$1) \
	  $$(call format_option,--encoding,ENCODING))
endef
$(eval $(call corpus_rule,train,TRAIN))
$(eval $(call corpus_rule,dev,DEV))
$(eval $(call corpus_rule,test,TEST))
