# Tokenization and truecasing of raw text.

PREPARE_DIR := $(WORK)/prepare
TRUECASER := $(PREPARE_DIR)/truecase-model
prepare.files := $(foreach split,$(SPLITS),$(PREPARE_DIR)/$(split).zh $(PREPARE_DIR)/$(split).en)

# Every corpus is validated before any other step starts.
CORPUS_MANIFESTS := $(foreach split,$(SPLITS),$(call get_corpus_manifest,$(split)))
tokenize_en = $(BIN)dp-prepare --lang en $1 | $(BIN)dp-truecase apply $(TRUECASER)
tokenize_split = $(call select_command,PREPARE_$2,$(call get_raw_file,$*,text.$1),tokens,$(BIN)dp-prepare --lang $1 \
  $(call get_raw_file,$*,text.$1))

$(SPLITS:%=$(PREPARE_DIR)/%.zh): $(PREPARE_DIR)/%.zh: $(call get_corpus_manifest,%) \
  $(call get_setting_files,PREPARE_ZH_COMMAND) | $(CORPUS_MANIFESTS)
	$(call run_step,$(call tokenize_split,zh,ZH))

$(SPLITS:%=$(PREPARE_DIR)/%.cased.en): $(PREPARE_DIR)/%.cased.en: $(call get_corpus_manifest,%) \
  $(call get_setting_files,PREPARE_EN_COMMAND) | $(CORPUS_MANIFESTS)
	$(call run_step,$(call tokenize_split,en,EN))

$(TRUECASER): $(PREPARE_DIR)/train.cased.en
	$(call run_step,$(BIN)dp-truecase learn $<)

$(SPLITS:%=$(PREPARE_DIR)/%.en): $(PREPARE_DIR)/%.en: $(PREPARE_DIR)/%.cased.en $(TRUECASER)
	$(call run_step,$(BIN)dp-truecase apply $(TRUECASER) $<)

# More monolingual text for the language models. One file at a time: encodings may differ.
$(PREPARE_DIR)/mono.zh: $(call track_inputs,$(PREPARE_DIR)/mono.zh,$(wildcard $(MONO_ZH))) \
  $(call get_setting_files,MONO_ZH ENCODING) | $(CORPUS_MANIFESTS)
	$(call run_step,$(foreach file,$(MONO_ZH),\
	  $(BIN)dp-prepare --lang zh $(call format_option,--encoding,ENCODING) $(file) &&) true)

$(PREPARE_DIR)/mono.en: $(call track_inputs,$(PREPARE_DIR)/mono.en,$(wildcard $(MONO_EN))) \
  $(call get_setting_files,MONO_EN ENCODING) $(TRUECASER)
	$(call run_step,$(foreach file,$(MONO_EN),\
	  $(call tokenize_en,$(call format_option,--encoding,ENCODING) $(file)) &&) true)
