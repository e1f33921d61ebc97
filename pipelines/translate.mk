# The four phrase-based systems of Wang et al. 2016, each tuned on its own input type.

TRANSLATE_DIR := $(WORK)/translate
get_tables_manifest = $(TRANSLATE_DIR)/tables/$1/manifest.json
get_system_manifest = $(TRANSLATE_DIR)/$1/manifest.json
SYSTEMS := baseline table generated oracle
get_translation_files = $(foreach split,$2,$(TRANSLATE_DIR)/$(split).$1.en)
GOLD_SPLITS := $(foreach split,$(HELD_OUT_SPLITS),$(if $(call has_gold,$(split)),$(split)))
ifeq ($(TRANSLATE_COMMAND),)
translate.files := $(foreach name,$(filter-out oracle,$(SYSTEMS)),$(call get_translation_files,$(name),$(HELD_OUT_SPLITS))) \
  $(call get_system_manifest,oracle) $(call get_translation_files,oracle,$(GOLD_SPLITS))
else
translate.files := $(foreach name,outside outside-restored,$(call get_translation_files,$(name),$(HELD_OUT_SPLITS)))
endif

train_tables = $(BIN)dp-smt train $(filter-out $(call get_setting_files,DECODER),$^) \
  $(call format_option,--decoder,DECODER) -o $(@D)
$(call get_tables_manifest,plain): $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en \
  $(ALIGN_DIR)/train.links $(call get_setting_files,DECODER)
	$(call run_step,$(train_tables))

$(call get_tables_manifest,inserted): $(ANNOTATE_DIR)/inserted.zh $(PREPARE_DIR)/train.en \
  $(ALIGN_DIR)/inserted.links $(call get_setting_files,DECODER)
	$(call run_step,$(train_tables))

# The tokenized dev references, concatenated.
$(PREPARE_DIR)/dev.references.en: $(call get_corpus_manifest,dev) $(TRUECASER)
	$(call run_step,$(BIN)dp-corpus references $(<D) | $(call tokenize_en,))

# $1 the system, $2 its input, $3 its tables.
define tune_rule
$(call get_system_manifest,$1): $2 $(PREPARE_DIR)/dev.references.en \
  $(foreach name,$3,$(call get_tables_manifest,$(name))) $(call get_lm_manifest,en) \
  $(call get_setting_files,DECODER OPTIMIZER SEED)
	$$(call run_step,$(BIN)dp-smt tune $2 $(PREPARE_DIR)/dev.references.en \
	  $(3:%=--tables $(TRANSLATE_DIR)/tables/%) \
	  --lm $(WORK)/lm/en $$(call format_option,--decoder,DECODER) \
	  $$(call format_option,--optimizer,OPTIMIZER) \
	  $$(call format_option,--seed,SEED) -o $$(@D))
endef
$(eval $(call tune_rule,baseline,$(PREPARE_DIR)/dev.zh,plain))
$(eval $(call tune_rule,table,$(PREPARE_DIR)/dev.zh,plain inserted))
# With a confusion network, the plain table would insert pronouns that bypass the detector's scores.
$(eval $(call tune_rule,generated,$(DETECT_DIR)/dev.tokens.zh,$(if $(filter marks,$(GENERATED_FORMAT)),plain) inserted))
$(eval $(call tune_rule,oracle,$(ANNOTATE_DIR)/dev.labels.zh,plain inserted))

# $1 the system, $2 its --pronouns mode, $3 its input file, $4 its other models.
define output_rule
$(call get_translation_files,$1,$(HELD_OUT_SPLITS)): $(TRANSLATE_DIR)/%.$1.en: \
  $(call get_corpus_manifest,%) $(call get_system_manifest,$1) $(call get_lm_manifest,en) $4
	$$(call run_step,$(BIN)dp-translate --model $(WORK) --system $1 --pronouns $2 --format text $3)
endef
BOTH_TABLES := $(call get_tables_manifest,plain) $(call get_tables_manifest,inserted)
$(eval $(call output_rule,baseline,none,$$(call get_raw_file,$$*,text.zh),$(call get_tables_manifest,plain)))
$(eval $(call output_rule,table,none,$$(call get_raw_file,$$*,text.zh),$(BOTH_TABLES)))
$(eval $(call output_rule,oracle,given,$$(call get_raw_file,$$*,gold.zh),$(BOTH_TABLES)))
ifeq ($(DETECT_COMMAND),)
$(eval $(call output_rule,generated,restore,$$(call get_raw_file,$$*,text.zh),$(BOTH_TABLES) \
  $(DETECTION_INPUTS)))
else
$(eval $(call output_rule,generated,given,$(DETECT_DIR)/$$*.zh,$(BOTH_TABLES) $(DETECT_DIR)/%.zh))
endif

# The user's own translator, without restored pronouns and with them.
$(call get_translation_files,outside,$(HELD_OUT_SPLITS)): $(TRANSLATE_DIR)/%.outside.en: \
  $(call get_corpus_manifest,%) $(call get_setting_files,TRANSLATE_COMMAND)
	$(call run_step,$(call select_command,TRANSLATE,$(call get_raw_file,$*,text.zh),text,))

$(HELD_OUT_SPLITS:%=$(TRANSLATE_DIR)/%.restored.zh): $(TRANSLATE_DIR)/%.restored.zh: $(DETECT_DIR)/%.zh
	$(call run_step,$(BIN)dp-unmark --raw $<)

$(call get_translation_files,outside-restored,$(HELD_OUT_SPLITS)): \
  $(TRANSLATE_DIR)/%.outside-restored.en: $(TRANSLATE_DIR)/%.restored.zh \
  $(call get_setting_files,TRANSLATE_COMMAND)
	$(call run_step,$(call select_command,TRANSLATE,$<,text,))
