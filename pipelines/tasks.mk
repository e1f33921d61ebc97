# Summarization and question answering, from a table of questions, descriptions and answers.

QA_TABLE := $(or $(QA),$(if $(filter sample,$(CORPUS)),$(CORPUS_DIR.sample)/questions.csv))
QA.variants := $(sort $(or $(QA_VARIANTS),sentence pro-words pro-words+adversarial))
ifneq ($(filter summarize answer,$(MAKECMDGOALS)),)
$(if $(QA_TABLE),,$(error summarize and answer need QA=table.csv))
ifneq ($(and $(IS_USER_TABLE),$(filter sample,$(CORPUS))),)
$(warning The detector that marks QA=$(QA) is trained on the small bundled corpus. Set TRAIN or CORPUS=tvsub for real data)
endif
endif

get_task_outputs = $(QA.variants:%=$(WORK)/$1/test.%.zh)

# $1 the task, $2 its source column, $3 its target column, $4 its non-neural baseline.
define task_rules
$1.files := $(WORK)/$1/test.$4.zh $(call get_task_outputs,$1)
$1.table := $(WORK)/$1/table

$$($1.table)/manifest.json: $(call track_inputs,$(WORK)/$1/table/manifest.json,$(wildcard $(QA_TABLE))) \
  $(call get_setting_files,QA QA_COLUMNS ENCODING SEED) | $(SETUP_FILES)
	$$(call run_step,$(BIN)dp-table $(QA_TABLE) $2 $3 $$(call format_option,--columns,QA_COLUMNS) \
	  $$(call format_option,--encoding,ENCODING) $$(call format_option,--seed,SEED) -o $$(@D))

$(WORK)/$1/train.zh $(WORK)/$1/dev.zh: $(WORK)/$1/%.zh: $$($1.table)/manifest.json $(RESTORER_MODELS)
	$$(call run_step,$(BIN)dp-restore --model $(WORK) --texts --format text $$(<D)/$$*.source)

$(WORK)/$1/data/manifest.json: $(WORK)/$1/train.zh $(WORK)/$1/dev.zh $$($1.table)/manifest.json \
  $(call get_setting_files,QA_PRESET QA_SET)
	$$(call run_step,$$(call prepare_neural,QA) --monolingual $$< $$($1.table)/train.target \
	  --dev $(WORK)/$1/dev.zh $$($1.table)/dev.target)

$(call get_task_outputs,$1): $(WORK)/$1/test.%.zh: $(call get_variant_manifest,$1,%) \
  $$($1.table)/manifest.json $(RESTORER_MODELS)
	$$(call run_step,$(BIN)dp-$1 --model $(WORK) --variant $$* $$($1.table)/test.source)

$(WORK)/$1/test.$4.zh: $$($1.table)/manifest.json
	$$(call run_step,$(BIN)dp-rival $4 $$(<D) $$(<D)/test.source)
endef
$(eval $(call task_rules,summarize,description,question,lead))
$(eval $(call task_rules,answer,question,answer,nearest))
$(foreach task,summarize answer,$(eval $(call training_rules,$(task),QA)))
