# Pronouns recovered from the Chinese alone.

DETECT_DIR := $(WORK)/detect
RESTORER_MODELS := $(DETECT_DIR)/model/manifest.json $(call get_lm_manifest,inserted)
# Tan et al.'s detector predicts only positions, for a model that predicts the pronouns itself.
PLACEHOLDER_FILES := $(SPLITS:%=$(DETECT_DIR)/%.zp.zh)
detect.files := $(HELD_OUT_SPLITS:%=$(DETECT_DIR)/%.zh) \
  $(if $(DETECT_COMMAND),,$(HELD_OUT_SPLITS:%=$(DETECT_DIR)/%.jsonl) \
  $(if $(filter position,$(DETECTOR)),$(PLACEHOLDER_FILES)))
DETECTION_INPUTS := $(call get_setting_files,DETECT_COMMAND) $(if $(DETECT_COMMAND),,$(RESTORER_MODELS))

# Gold labels for the training text, where it has them, are better than projected ones.
DETECTOR_TEXT := $(if $(and $(TRAIN),$(call has_gold,train)),$(DETECT_DIR)/train.gold.zh,$(ANNOTATE_DIR)/train.tokens.zh)
$(DETECT_DIR)/train.gold.zh: $(call get_corpus_manifest,train)
	$(call run_step,$(BIN)dp-prepare --lang zh $(call get_raw_file,train,gold.zh))

$(DETECT_DIR)/model/manifest.json: $(DETECTOR_TEXT) $(ANNOTATE_DIR)/dev.labels.zh \
  $(call get_lm_manifest,inserted) $(call track_inputs,$(DETECT_DIR)/model/manifest.json,$(ENCODER_DIR)) \
  $(call get_setting_files,DETECTOR SEED)
	$(call run_step,$(BIN)dp-detect train $< --dev $(ANNOTATE_DIR)/dev.labels.zh --lm $(WORK)/lm/inserted \
	  $(call format_option,--detector,DETECTOR) $(call format_option,--seed,SEED) -o $(@D))

restore_pronouns = $(BIN)dp-restore --model $(WORK) --format text $1 $(call get_raw_file,$*,text.zh)
$(SPLITS:%=$(DETECT_DIR)/%.zh): $(DETECT_DIR)/%.zh: $(call get_corpus_manifest,%) $(DETECTION_INPUTS)
	$(call run_step,$(call select_command,DETECT,$(call get_raw_file,$*,text.zh),marks,$(call restore_pronouns,)))

# Includes low-probability positions, for precision-recall curves.
$(HELD_OUT_SPLITS:%=$(DETECT_DIR)/%.jsonl): $(DETECT_DIR)/%.jsonl: $(call get_corpus_manifest,%) \
  $(DETECTION_INPUTS)
	$(call run_step,$(call restore_pronouns,--style jsonl --threshold 0.05))

$(PLACEHOLDER_FILES): $(DETECT_DIR)/%.zp.zh: $(call get_corpus_manifest,%) $(RESTORER_MODELS)
	$(call run_step,$(call restore_pronouns,--style placeholder))

# The full system's input: a confusion network (choices), or the paper's 1-best pronouns (marks).
GENERATED_FORMAT := $(if $(DETECT_COMMAND),marks,$(or $(GENERATED_INPUT),$(if $(filter moses,$(DECODER)),marks,choices)))
ifeq ($(DETECT_COMMAND),)
$(DETECT_DIR)/dev.tokens.zh: $(PREPARE_DIR)/dev.zh $(DETECTION_INPUTS) \
  $(call get_setting_files,GENERATED_INPUT DECODER)
	$(call run_step,$(BIN)dp-detect run $(DETECT_DIR)/model $< --lm $(WORK)/lm/inserted \
	  $(call format_option,--write,GENERATED_FORMAT))
else
$(DETECT_DIR)/dev.tokens.zh: $(DETECT_DIR)/dev.zh $(DETECTION_INPUTS)
	$(call run_step,$(BIN)dp-prepare --lang zh $<)
endif
