# The whole pipeline: one graph of real files under WORK. It needs GNU Make 3.81 or later.
# The including Makefile sets BIN, the directory of the commands, and INSTALLED, a prerequisite
# of every step. It sets IS_INSTALL_PENDING if INSTALLED is out of date.

PIPELINES_DIR := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
SHELL := /bin/bash -o pipefail
SHORT_FLAGS := $(filter-out --%,$(firstword -$(MAKEFLAGS))) $(filter -n -q,$(MAKEFLAGS))
IS_DRY_RUN := $(findstring n,$(SHORT_FLAGS))$(findstring q,$(SHORT_FLAGS))
MAKEFLAGS += --no-builtin-rules
.SUFFIXES:
.DEFAULT_GOAL := help

SPACE := $(subst ,, )
quote_shell = '$(subst ','\'',$1)'

# Every recipe is $(call run_step,COMMAND). COMMAND prints the target, or writes the directory whose
# manifest is the target. `dptools step` makes it atomic, times it, and skips it if no input changed.
remove_force = $(filter-out FORCE,$1)
run_step = @$(require_lock)$(BIN)dptools step $(WORK) $@ $(call remove_force,$^) \
  --run $(call quote_shell,$(subst $(SPACE)FORCE , ,$1 ))

# Declares that the target $1 depends on the user's files $2, and returns them. Their content is
# compared on every run, because a replaced file can have an older modification time.
INPUT_OPTIONS :=
track_inputs = $(foreach path,$2,$(eval INPUT_OPTIONS += --input $1 $(path))$(path))

include $(PIPELINES_DIR)/work.mk
include $(PIPELINES_DIR)/settings.mk
include $(PIPELINES_DIR)/corpus.mk
include $(PIPELINES_DIR)/prepare.mk
include $(PIPELINES_DIR)/align.mk
include $(PIPELINES_DIR)/lm.mk
include $(PIPELINES_DIR)/annotate.mk
include $(PIPELINES_DIR)/detect.mk
include $(PIPELINES_DIR)/translate.mk
include $(PIPELINES_DIR)/neural.mk
include $(PIPELINES_DIR)/tasks.mk

# No step leaves a partial target, so make must not delete targets after SIGINT.
.PRECIOUS: $(call find_safe_files,$(WORK)/,*/* */*/manifest.json */*/*/manifest.json)

# Modification times are unreliable, so the step records also determine which steps run.
ifneq ($(and $(CAN_BUILD),$(if $(IS_INSTALL_PENDING),,yes)),)
FORCED_TARGETS := $(call run_dptools,plan $(WORK) $(INPUT_OPTIONS) $(addprefix --changed ,$(CHANGED_SETTINGS)) \
  $(foreach name,$(filter $(COMMAND_SETTINGS) TVSUB_REPOSITORY,$(GIVEN_VARIABLES)),\
  --given $(name) $(call quote_shell,$($(name)))) $(if $(IS_DRY_RUN),--dry-run))
$(addprefix $(WORK)/,$(FORCED_TARGETS)): FORCE
endif

STAGES := prepare align lm annotate detect translate neural summarize answer
.PHONY: $(STAGES) results help FORCE

# The results are printed once, after all requested stages.
REQUESTED_STAGES := $(filter $(STAGES),$(MAKECMDGOALS))
annotate detect translate neural summarize answer: results
	@:
results: $(foreach stage,$(REQUESTED_STAGES),$($(stage).files)) | $(INSTALLED)
	@$(BIN)dp-results $(WORK)
$(foreach stage,$(STAGES),$(eval $(stage): $($(stage).files)))

include $(PIPELINES_DIR)/report.mk

help:
	@cat $(PIPELINES_DIR)/help.txt
