# The report describes the stages that were started in WORK or requested, once they are
# complete and up to date. If there are none, it runs DEFAULT_REPORT_STAGES.

DEFAULT_REPORT_STAGES := annotate detect translate
STARTED_STAGES := $(foreach stage,$(DEFAULT_REPORT_STAGES) neural,$(if $(wildcard $($(stage).files)),$(stage)))
REPORT_STAGES := $(or $(strip $(REQUESTED_STAGES) $(STARTED_STAGES)),$(DEFAULT_REPORT_STAGES))

.PHONY: report
report: $(WORK)/report.html

# Not a step: the report shows the step records, so a record of its own would make it stale.
$(WORK)/report.html: $(CORPUS_MANIFESTS) $(foreach stage,$(REPORT_STAGES),$($(stage).files)) \
  $(call find_safe_files,$(WORK)/steps/,*.json) | $(INSTALLED)
	@$(BIN)dp-report $(WORK)
