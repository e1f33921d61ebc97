# The persistent settings, each stored in the file WORK/settings/NAME.
# A step depends on the files of the settings that it uses.

# MEMORY, DEVICE and PRECISION depend on the machine, so they are not stored in WORK.
ifneq ($(MEMORY),)
export DPTOOLS_MEMORY := $(MEMORY)
endif
ifneq ($(DEVICE),)
export DPTOOLS_DEVICE := $(DEVICE)
endif
ifneq ($(PRECISION),)
export DPTOOLS_PRECISION := $(PRECISION)
endif

get_setting_files = $(addprefix $(WORK)/settings/,$1)
read_value = $(if $(wildcard $1),$(shell cat $1))
$(foreach name,$(SETTINGS),$(eval saved.$(name) := $$(call read_value,$(call get_setting_files,$(name)))))

# Setting CORPUS clears the stored TRAIN, and vice versa.
CLEARED_SETTINGS :=
ifneq ($(CORPUS),)
ifneq ($(TRAIN),)
$(error CORPUS=$(CORPUS) conflicts with TRAIN=$(TRAIN). Set only one of them)
endif
CLEARED_SETTINGS := TRAIN $(if $(filter $(CORPUS),$(saved.CORPUS)),,DEV TEST)
else ifneq ($(TRAIN),)
CLEARED_SETTINGS := CORPUS
endif
$(foreach name,$(filter-out $(GIVEN_VARIABLES) $(CLEARED_SETTINGS),$(SETTINGS)),\
  $(eval override $(name) := $$(saved.$(name))))

# WORK may come from someone else. These values become parts of rules; all others are quoted.
$(strip $(call check_paths,$(PATH_SETTINGS) NEURAL_VARIANTS QA_VARIANTS))
$(foreach name,NEURAL_VARIANTS QA_VARIANTS,$(if $(findstring /,$($(name)))$(findstring .,$($(name))),\
  $(error $(name)=$($(name)): the name of a variant contains neither / nor .)))

# Paths are stored as absolute paths, so that make can run from another directory, unless CURDIR
# contains a character that Make does not support.
make_absolute = $(if $(word 2,$(CURDIR))$(call find_unsafe_characters,$(CURDIR)),$1,$(abspath $1))
$(foreach name,$(PATH_SETTINGS),$(eval override $(name) := \
  $$(call make_absolute,$$(call expand_home,$$($(name))))))
override DETECTOR := $(if $(wildcard $(DETECTOR)/config.json),$(call make_absolute,$(DETECTOR)),$(DETECTOR))
ENCODER_DIR := $(if $(word 2,$(DETECTOR))$(call find_unsafe_characters,$(DETECTOR)),,\
  $(if $(wildcard $(DETECTOR)/config.json),$(DETECTOR)))

ifeq ($(TRAIN)$(CORPUS),)
ifneq ($(wildcard $(WORK)/corpus/train),)
$(error $(WORK) has a corpus, but no stored CORPUS or TRAIN. Set TRAIN, DEV and TEST again)
endif
override CORPUS := sample
endif

is_equal = $(and $(findstring <$1>,<$2>),$(findstring <$2>,<$1>))
CHANGED_SETTINGS := $(foreach name,$(SETTINGS),$(if $(call is_equal,$($(name)),$(saved.$(name))),,$(name)))

# Values are validated before they replace the stored settings.
find_corpus_files = \
  $(call find_safe_files,$1.,$(foreach extension,zh en gold.zh ref*.en,$(extension) $(extension).gz $(extension).xz))
$(foreach name,$(filter TRAIN DEV TEST,$(CHANGED_SETTINGS)),$(if $($(name)),\
  $(if $(call find_corpus_files,$($(name))),,$(error $(name)=$($(name)): there is no $($(name)).zh or .en \
  (plain, .gz or .xz). Specify the path without the language suffix))))
$(foreach name,$(filter-out TRAIN DEV TEST,$(filter $(PATH_SETTINGS),$(CHANGED_SETTINGS))),\
  $(foreach path,$($(name)),$(if $(wildcard $(path)),,$(error $(name): there is no file $(path)))))
$(if $(word 3,$(LINKS)),$(error LINKS takes one file, or two: forward and reverse))
ifneq ($(filter-out sample tvsub,$(CORPUS)),)
$(error CORPUS=$(CORPUS) is unknown: choose sample or tvsub, or set TRAIN)
endif

ifneq ($(filter-out auto cpu cuda,$(DEVICE)),)
$(error DEVICE=$(DEVICE) is unknown: choose auto, cpu or cuda)
endif
ifneq ($(filter-out auto bf16 fp32,$(PRECISION)),)
$(error PRECISION=$(PRECISION) is unknown: choose auto, bf16 or fp32)
endif

ifeq ($(DECODER) $(GENERATED_INPUT),moses choices)
$(error DECODER=moses does not support GENERATED_INPUT=choices. Set GENERATED_INPUT=marks)
endif

# The command and option that receive each scalar setting, and that validate its value.
OPTION.ENCODING := prepare --encoding
OPTION.ALIGNER := align --aligner
OPTION.SYMMETRIZE := symmetrize --method
OPTION.ANNOTATOR := placer --method
OPTION.DETECTOR := detect train --detector
OPTION.LM_ORDER := lm train --order
OPTION.DECODER := smt tune --decoder
OPTION.OPTIMIZER := smt tune --optimizer
OPTION.SEED := smt tune --seed
OPTION.GENERATED_INPUT := detect run --write
OPTION.QA_COLUMNS := table --columns
$(foreach task,NEURAL QA,\
  $(eval OPTION.$(task)_VARIANTS := neural train --variant)\
  $(eval OPTION.$(task)_PRESET := neural train --preset)\
  $(eval OPTION.$(task)_MINUTES := neural train --minutes)\
  $(eval OPTION.$(task)_UPDATES := neural train --updates)\
  $(eval OPTION.$(task)_SET := neural train --set))
quote_values = \
  $(if $(filter %_VARIANTS %_SET,$1),$(foreach word,$($1),$(call quote_shell,$(word))),$(call quote_shell,$($1)))
UNVALIDATED_SETTINGS := \
  $(strip $(foreach name,$(CHANGED_SETTINGS),$(if $(and $(OPTION.$(name)),$($(name))),$(name))))
.PHONY: check-settings
check-settings: | $(INSTALLED)
	@$(foreach name,$(UNVALIDATED_SETTINGS),for value in $(call quote_values,$(name)); do\
	  $(BIN)dptools accepts -- $(name) $(OPTION.$(name)) "$$value" || exit; done;) true
$(call get_setting_files,$(SETTINGS)): | $(if $(UNVALIDATED_SETTINGS),check-settings)

write_value = @$(require_lock)mkdir -p $(@D) && printf '%s\n' $(call quote_shell,$1) > $@.$$$$ && mv $@.$$$$ $@

# All are written before any step runs, so an interrupted run needs only WORK to resume.
SETUP_FILES := $(call get_setting_files,$(SETTINGS)) $(INSTALLED)
$(call get_setting_files,$(CHANGED_SETTINGS)): FORCE
$(call get_setting_files,$(SETTINGS)): $(WORK)/settings/%:
	$(call write_value,$($*))

# Option $1 with the value of setting $2. An empty setting selects the command's default.
format_option = $(if $($2),$1 $(call quote_shell,$($2)))
# The user's command for stage $1, with input files $2 and output type $3, or else the built-in $4.
select_command = $(if $($1_COMMAND),$(BIN)dptools outside --writes $3 -- \
  $(call quote_shell,$($1_COMMAND)) $2,$4)
