# Word alignment: the intersection for annotation, and a symmetrized set for phrase extraction.

ALIGN_DIR := $(WORK)/align
ALIGNMENT_MODEL := $(ALIGN_DIR)/model/manifest.json
align.files := $(ALIGNMENT_MODEL) $(ALIGN_DIR)/train.links $(ALIGN_DIR)/train.sure.links

align_options = $(call format_option,--aligner,ALIGNER) $(call format_option,--command,ALIGN_COMMAND)
symmetrize_links = $(BIN)dp-symmetrize --tokens $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en $1

# The model is trained even when LINKS is set, because new text needs it.
$(ALIGNMENT_MODEL): $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en \
  $(call get_setting_files,ALIGNER ALIGN_COMMAND)
	$(call run_step,$(BIN)dp-align $(align_options) --no-links --save $(@D) $(PREPARE_DIR)/train.zh \
	  $(PREPARE_DIR)/train.en)

# The links of each direction. LINKS may instead be one file that is already symmetrized.
ifeq ($(LINKS),)
DIRECTIONAL_LINKS := $(ALIGN_DIR)/model/forward.links $(ALIGN_DIR)/model/reverse.links
list_link_inputs = $(ALIGNMENT_MODEL)
else
DIRECTIONAL_LINKS := $(LINKS)
list_link_inputs = $(call track_inputs,$1,$(wildcard $(LINKS))) $(PREPARE_DIR)/train.zh $(PREPARE_DIR)/train.en
endif

$(ALIGN_DIR)/train.links: $(call list_link_inputs,$(ALIGN_DIR)/train.links) \
  $(call get_setting_files,LINKS SYMMETRIZE)
	$(call run_step,$(call symmetrize_links,$(call format_option,--method,SYMMETRIZE) $(DIRECTIONAL_LINKS)))

$(ALIGN_DIR)/train.sure.links: $(call list_link_inputs,$(ALIGN_DIR)/train.sure.links) \
  $(call get_setting_files,LINKS)
	$(call run_step,$(call symmetrize_links,--method intersect $(DIRECTIONAL_LINKS)))

# Marks at uncertain positions degrade alignment, so the links of the unmarked text are reused. An
# external annotator may change the tokenization, so its output is realigned.
MARKED_PAIR := $(WORK)/annotate/train.tokens.zh $(PREPARE_DIR)/train.en
ifeq ($(ANNOTATE_COMMAND),)
$(ALIGN_DIR)/inserted.links: $(MARKED_PAIR) $(ALIGN_DIR)/train.links
	$(call run_step,$(BIN)dp-relink $^ --source $(PREPARE_DIR)/train.zh)
else
$(ALIGN_DIR)/inserted.links: $(WORK)/annotate/inserted.zh $(PREPARE_DIR)/train.en \
  $(call get_setting_files,ALIGNER ALIGN_COMMAND SYMMETRIZE)
	$(call run_step,$(BIN)dp-align $(align_options) $(call format_option,--symmetrize,SYMMETRIZE) $< \
	  $(PREPARE_DIR)/train.en \
	  | $(BIN)dp-relink $(MARKED_PAIR) -)
endif
