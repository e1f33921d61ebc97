# The document model of Tan et al. 2021. Each task has one sentence-level model, from which every
# variant is fine-tuned for the same number of updates.

get_pretrained_manifest = $(WORK)/$1/pretrained/manifest.json
get_variant_manifest = $(WORK)/$1/variants/$2/manifest.json
# LAUNCHER, such as `torchrun --nproc-per-node 4`, depends on the machine, so it is not stored.
train_neural = $(if $(LAUNCHER),$(LAUNCHER) --no-python) $(BIN)dp-neural train

# $1 the task, $2 the prefix of its settings.
define training_rules
$(call get_pretrained_manifest,$1): $(WORK)/$1/data/manifest.json \
  $(call get_setting_files,$2_MINUTES $2_SET SEED)
	$$(call run_step,$$(train_neural) $$(<D) $$(call format_option,--minutes,$2_MINUTES) \
	  $$(call format_option,--set,$2_SET) $$(call format_option,--seed,SEED) -o $$(@D))

$(sort $(foreach name,$($2.variants),$(call get_variant_manifest,$1,$(name))) \
  $(filter $(call get_variant_manifest,$1,%),$(MAKECMDGOALS))): $(call get_variant_manifest,$1,%): \
  $(WORK)/$1/data/manifest.json $(call get_pretrained_manifest,$1) $(call get_setting_files,$2_UPDATES)
	$$(call run_step,$$(train_neural) $$(<D) --start $(WORK)/$1/pretrained --variant $$* \
	  $$(call format_option,--updates,$2_UPDATES) -o $$(@D))
endef
prepare_neural = $(BIN)dp-neural prepare $(call format_option,--preset,$1_PRESET) \
  $(call format_option,--set,$1_SET) -o $(@D)

NEURAL.variants := $(sort $(or $(NEURAL_VARIANTS),sentence restored))
get_neural_outputs = $(foreach name,$(NEURAL.variants),$(WORK)/neural/$1.$(name).en)
neural.files := $(foreach split,$(HELD_OUT_SPLITS),$(call get_neural_outputs,$(split)))

$(WORK)/neural/data/manifest.json: $(DETECT_DIR)/train.zh $(DETECT_DIR)/dev.zh $(DETECTOR_TEXT) \
  $(call get_corpus_manifest,train) $(call get_corpus_manifest,dev) \
  $(call get_setting_files,NEURAL_PRESET NEURAL_SET)
	$(call run_step,$(call prepare_neural,NEURAL) $< $(call get_raw_file,train,text.en) \
	  --labels $(DETECTOR_TEXT) --dev $(DETECT_DIR)/dev.zh $(call get_raw_file,dev,text.en))
$(eval $(call training_rules,neural,NEURAL))

define neural_output_rule
$(call get_neural_outputs,$1): $(WORK)/neural/$1.%.en: $(call get_variant_manifest,neural,%) \
  $(call get_corpus_manifest,$1) $(RESTORER_MODELS)
	$$(call run_step,$(BIN)dp-translate --model $(WORK) --engine neural --variant $$* --format text \
	  $(call get_raw_file,$1,text.zh))
endef
$(foreach split,$(HELD_OUT_SPLITS),$(eval $(call neural_output_rule,$(split))))
