# The names of the settings, and the choice, validation and locking of WORK.

COMMAND_SETTINGS := $(foreach stage,PREPARE_ZH PREPARE_EN ALIGN LM ANNOTATE DETECT TRANSLATE,$(stage)_COMMAND)
SETTINGS := CORPUS TVSUB_REPOSITORY TRAIN DEV TEST ENCODING ALIGNER SYMMETRIZE LINKS ANNOTATOR DETECTOR GENERATED_INPUT \
  LM_ORDER LM_ZH LM_EN MONO_ZH MONO_EN DECODER OPTIMIZER SEED QA QA_COLUMNS $(COMMAND_SETTINGS) \
  $(foreach name,VARIANTS PRESET MINUTES UPDATES SET,NEURAL_$(name) QA_$(name))
PATH_SETTINGS := TRAIN DEV TEST LINKS LM_ZH LM_EN MONO_ZH MONO_EN QA
SINGLE_PATH_VARIABLES := WORK TRAIN DEV TEST LM_ZH LM_EN QA

# Only the command line and the including Makefile set variables: a cluster's $WORK is not ours.
VARIABLES := WORK $(SETTINGS) MEMORY DEVICE PRECISION LAUNCHER BIN INSTALLED
filter_by_origin = $(strip $(foreach name,$(VARIABLES),$(if $(filter $1,$(firstword $(origin $(name)))),$(name))))
GIVEN_VARIABLES := $(call filter_by_origin,command file override)
IGNORED_VARIABLES := $(call filter_by_origin,environment)
$(foreach name,$(IGNORED_VARIABLES),$(eval override $(name) :=))

# These goals do not write to WORK, so they do not wait for its lock.
BUILD_GOALS := $(filter-out help results install test test-quick lint reference,$(MAKECMDGOALS))
ifneq ($(and $(BUILD_GOALS),$(IGNORED_VARIABLES),$(filter 0,$(MAKELEVEL))),)
$(warning Ignoring $(IGNORED_VARIABLES) in the environment. Set variables on the command line: make NAME=value)
endif

IS_DEFAULT_WORK := $(if $(strip $(WORK)),,yes)
ifneq ($(IS_DEFAULT_WORK),)
override WORK := work/$(if $(TRAIN),custom,$(or $(CORPUS),sample))
endif

HASH := \#
UNSAFE_CHARACTERS := : ; , % = * ? [ ] ( ) & | < > ' " ` \ $$ $(HASH)
find_unsafe_characters = $(strip $(foreach character,$(UNSAFE_CHARACTERS),$(findstring $(character),$1)))
# The files that match the patterns $2 and start with $1, except those that Make would parse as syntax.
find_safe_files = \
  $(strip $(foreach path,$(filter $1%,$(wildcard $(addprefix $1,$2))),$(if $(call find_unsafe_characters,$(path)),,$(path))))
# Shells other than bash do not expand the tilde in NAME=~/path.
expand_home = $(patsubst ~/%,$(HOME)/%,$1)
reject_path = $(error $1=$($1): Make cannot take a path with $2 in it. Rename it or link to it)
# The variables $1 appear unquoted in rules and commands.
check_paths = $(foreach name,$1,\
  $(if $(and $(filter $(name),$(SINGLE_PATH_VARIABLES)),$(word 2,$($(name)))),$(call reject_path,$(name),a space))\
  $(if $(filter -%,$($(name))),$(call reject_path,$(name),a leading hyphen))\
  $(if $(call find_unsafe_characters,$($(name))),$(call reject_path,$(name),$(call find_unsafe_characters,$($(name))))))
$(strip $(call check_paths,WORK $(PATH_SETTINGS)))
override WORK := $(patsubst %/,%,$(call expand_home,$(WORK)))

ifneq ($(wildcard $(WORK)/manifest.json),)
$(error $(WORK) is a model, not a work directory. Pass it to --model, and train in another WORK)
endif

# The sample is the default corpus only for the sample's own table.
IS_USER_TABLE := $(filter-out $(abspath $(PIPELINES_DIR)/sample/questions.csv),$(abspath $(QA)))
ifneq ($(and $(BUILD_GOALS),$(IS_USER_TABLE),$(if $(TRAIN)$(CORPUS),,yes)),)
ifneq ($(or $(IS_DEFAULT_WORK),$(if $(wildcard $(WORK)/settings/CORPUS),,yes)),)
$(error QA=$(QA) needs a detector, which is trained on a parallel corpus. Add TRAIN=PREFIX or CORPUS=tvsub, \
  or a WORK that has one. To try the small bundled corpus, add CORPUS=sample)
endif
endif

# Runs `dptools $1` while the Makefile is read. Its failure stops make.
run_dptools = $(call require_success,$(shell $(BIN)dptools $1 || echo :failed))
require_success = $(if $(filter :failed,$1),$(error Cannot use WORK=$(WORK)),$1)

# CAN_BUILD is empty unless WORK is locked, or nothing will be written to it.
CAN_BUILD :=
ifneq ($(BUILD_GOALS),)
ifneq ($(IS_DRY_RUN),)
CAN_BUILD := yes
else ifneq ($(IS_INSTALL_PENDING),)
# Make builds an included file first, and then restarts with dptools installed.
include $(INSTALLED)
else
MAKE_PID := $(shell echo $$PPID)
$(call run_dptools,lock $(WORK) $(MAKE_PID) $(DPTOOLS_MAKE_PIDS))
export DPTOOLS_MAKE_PIDS := $(MAKE_PID) $(DPTOOLS_MAKE_PIDS)
CAN_BUILD := yes
endif
endif
require_lock = $(if $(CAN_BUILD),,$(error $@ needs the lock of WORK. Name the target on the command line))
