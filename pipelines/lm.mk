# Language models: of Chinese, of English, and of Chinese with its pronouns inserted.

get_lm_manifest = $(WORK)/lm/$1/manifest.json
lm.files := $(call get_lm_manifest,zh) $(call get_lm_manifest,en)
train_lm = $(BIN)dp-lm train $(call format_option,--order,LM_ORDER) \
  $(call format_option,--command,LM_COMMAND) -o $(@D) $1
get_lm_text = $(PREPARE_DIR)/train.$1 $(if $(MONO_$2),$(PREPARE_DIR)/mono.$1)

define lm_rule
ifeq ($(LM_$2),)
$(call get_lm_manifest,$1): $(call get_lm_text,$1,$2) \
  $(call get_setting_files,LM_$2 MONO_$2 LM_ORDER LM_COMMAND)
	$$(call run_step,$$(call train_lm,$(call get_lm_text,$1,$2)))
else
$(call get_lm_manifest,$1): $(call track_inputs,$(call get_lm_manifest,$1),$(wildcard $(LM_$2) $(LM_$2:%=%/manifest.json))) \
  $(call get_setting_files,LM_$2) | $(CORPUS_MANIFESTS)
	$$(call run_step,$(BIN)dp-lm adopt -o $$(@D) $(LM_$2))
endif
endef
$(eval $(call lm_rule,zh,ZH))
$(eval $(call lm_rule,en,EN))

$(call get_lm_manifest,inserted): $(WORK)/annotate/inserted.zh $(call get_setting_files,LM_ORDER LM_COMMAND)
	$(call run_step,$(call train_lm,$<))
