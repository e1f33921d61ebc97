# Pronouns projected from the English: into train's tokens, and into the raw dev and test text.

ANNOTATE_DIR := $(WORK)/annotate
annotate.files := $(ANNOTATE_DIR)/train.tokens.zh $(ANNOTATE_DIR)/inserted.zh \
  $(HELD_OUT_SPLITS:%=$(ANNOTATE_DIR)/%.zh) \
  $(if $(ANNOTATE_COMMAND),,$(HELD_OUT_SPLITS:%=$(ANNOTATE_DIR)/%.jsonl))
ALIGNED_CORPUS := $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en $(ALIGN_DIR)/train.sure.links
# Only ANNOTATOR=ngram needs the Chinese language model.
ANNOTATION_MODELS := $(ANNOTATE_DIR)/model/manifest.json \
  $(if $(filter ngram,$(ANNOTATOR)),$(call get_lm_manifest,zh))

$(ANNOTATE_DIR)/model/manifest.json: $(ALIGNED_CORPUS) $(call get_setting_files,ANNOTATOR SEED)
	$(call run_step,$(BIN)dp-placer $(ALIGNED_CORPUS) $(call format_option,--method,ANNOTATOR) \
	  $(call format_option,--seed,SEED) -o $(@D))

get_raw_pair = $(call get_raw_file,$1,text.zh) $(call get_raw_file,$1,text.en)
annotate_raw = $(BIN)dp-annotate --model $(WORK) $1 $(call get_raw_pair,$*)
ANNOTATION_INPUTS := $(call get_setting_files,ANNOTATE_COMMAND) \
  $(if $(ANNOTATE_COMMAND),,$(ALIGNMENT_MODEL) $(ANNOTATION_MODELS) $(TRUECASER))

ifeq ($(ANNOTATE_COMMAND),)
$(ANNOTATE_DIR)/train.tokens.zh: $(ALIGNED_CORPUS) $(ANNOTATION_MODELS) \
  $(call get_setting_files,ANNOTATE_COMMAND)
	$(call run_step,$(BIN)dp-annotate --links $(ALIGN_DIR)/train.sure.links \
	  --placer $(ANNOTATE_DIR)/model --lm $(WORK)/lm/zh \
	  $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en)
else
$(ANNOTATE_DIR)/train.tokens.zh: $(call get_corpus_manifest,train) $(ANNOTATION_INPUTS)
	$(call run_step,$(call select_command,ANNOTATE,$(call get_raw_pair,train),marks,) \
	  | $(BIN)dp-prepare --lang zh)
endif

$(ANNOTATE_DIR)/inserted.zh: $(ANNOTATE_DIR)/train.tokens.zh
	$(call run_step,$(BIN)dp-unmark $<)

$(HELD_OUT_SPLITS:%=$(ANNOTATE_DIR)/%.zh): $(ANNOTATE_DIR)/%.zh: $(call get_corpus_manifest,%) \
  $(ANNOTATION_INPUTS)
	$(call run_step,$(call select_command,ANNOTATE,$(call get_raw_pair,$*),marks,$(call annotate_raw,)))

$(HELD_OUT_SPLITS:%=$(ANNOTATE_DIR)/%.jsonl): $(ANNOTATE_DIR)/%.jsonl: \
  $(call get_corpus_manifest,%) $(ANNOTATION_INPUTS)
	$(call run_step,$(call annotate_raw,--style jsonl))

# The dev labels: gold if available, otherwise projected.
$(ANNOTATE_DIR)/dev.labels.zh: $(call get_corpus_manifest,dev) $(ANNOTATE_DIR)/dev.zh
	$(call run_step,$(BIN)dp-prepare --lang zh \
	  $(if $(call has_gold,dev),$(call get_raw_file,dev,gold.zh),$(ANNOTATE_DIR)/dev.zh))
