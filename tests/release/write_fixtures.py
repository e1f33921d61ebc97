"""Write the fixtures of release 0.5.0, and their expected outputs, with that release's code.

Usage: python write_fixtures.py RELEASE_CHECKOUT/.venv/bin OUTPUT.tar.xz [BUILD_DIRECTORY]

The strings that end in _SOURCE run in the release's interpreter, so they use its identifiers.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Runs a command with config fields that have no command-line option. With STOP_UPDATE, training
# exits after it has saved the checkpoint of that update.
LAUNCHER_SOURCE = """
import os, sys
from dptools.annotate.settings import AnnotateSettings
from dptools.cli.main import main
from dptools.detect.settings import DetectSettings
from dptools.evaluate.settings import RankerSettings

def override_fields(config_class, **overrides):
    initialize = config_class.__init__
    config_class.__init__ = lambda self, *args, **fields: initialize(
        self, *args, **fields | overrides
    )

override_fields(
    DetectSettings, embedding_size=8, hidden_size=8, learning_rate=0.02, min_updates=80,
    batch_runs=2, context_lines=2, window=3, deleted_weight=0.8, cast_lines=20,
    cast_inertia=2.0, cast_weight=1.5, cast_divergence=0.02,
)
override_fields(
    AnnotateSettings, embedding_size=12, hidden_size=8, shared_place_penalty=1.0,
    max_training_tokens=60,
)
override_fields(RankerSettings, hidden_size=8, context_lines=1, max_pieces=24)
if "STOP_UPDATE" in os.environ:
    from dptools.neural.checkpoint import Checkpoint

    save = Checkpoint.save

    def save_and_exit(self, progress, parts):
        save(self, progress, parts)
        if progress.update == int(os.environ["STOP_UPDATE"]):
            os._exit(0)

    Checkpoint.save = save_and_exit
main()
"""
ENCODER_SOURCE = """
import re, sys, transformers
from pathlib import Path

text = " ".join(Path(name).read_text().lower() for name in sys.argv[1:])
words = sorted(set(re.findall(r"[a-z]+|\\S", text)))
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
config = transformers.BertConfig(
    vocab_size=len(words), hidden_size=16, intermediate_size=16, num_hidden_layers=1,
    num_attention_heads=2, max_position_embeddings=64, initializer_range=0.2,
)
transformers.set_seed(0)
transformers.BertModel(config).save_pretrained("bert")
Path("bert/vocab.txt").write_text("\\n".join(words))
"""
API_SOURCE = """
import json, dptools
from pathlib import Path

def list_pronouns(lines):
    return [[i, p.offset, p.text, p.probability] for i, x in enumerate(lines) for p in x.pronouns]

source, target = (Path("input", name).read_text() for name in ("test.zh", "test.en"))
results = {"restore": {}, "annotate": {}, "translate": {}}
for path in [Path("work"), Path("packed"), *Path("detectors").iterdir()]:
    results["restore"][str(path)] = list_pronouns(dptools.load(path).restore(source))
for path in ["work", "ngram-work"]:
    results["annotate"][path] = list_pronouns(dptools.load(path).annotate(source, target))
for mode in ["restore", "none", "given"]:
    document = Path("input/test.gold.zh").read_text() if mode == "given" else source
    results["translate"][mode] = dptools.load("packed").translate(document, pronouns=mode)
print(json.dumps(results))
"""
NEURAL_OPTIONS = (
    "--precision fp32 --seed 3 --set 'width=24 heads=3 filter_size=40 encoder_layers=1 "
    "decoder_layers=2 window_lines=6 recall_tokens=12 batch_tokens=400 dropout=0 "
    "label_smoothing=0.02 label_weight=0.7 adversarial_weight=0.5 adversarial_from=0.25 "
    "further_rate_share=0.4 warmup_updates=5 weight_decay=0.01 validations=4 averaged=2 "
    "learning_rate=0.02 beam=3 length_power=0.8'"
)
FULL_VARIANT = "pro-words+labels+recall+adversarial"
FINE_TUNING = {
    backbone: f"dp-neural train neural/{backbone}-data --start neural/{backbone}-sentence "
    f"--variant {FULL_VARIANT} --updates 40 --precision fp32"
    for backbone in ("transformer", "recurrent")
}
COMMANDS = {
    "hmm-aligner": "dp-align --model work/align/model work/prepare/test.zh work/prepare/test.en",
    "diagonal-aligner": "dp-align --model ngram-work work/prepare/test.zh work/prepare/test.en",
    "language-model": "dp-lm score work/lm/en work/prepare/test.en",
    "language-model-arpa": "dp-lm score work/lm/en/model.arpa work/prepare/test.en",
    "corpus": "dp-corpus references work/corpus/test",
    "truecaser": "dp-truecase apply work/prepare/truecase-model work/prepare/test.cased.en",
    "detector-choices": "dp-detect run work/detect/model work/prepare/test.zh "
    "--lm work/lm/inserted --write choices",
    "translation-system": "dp-smt decode work/translate/table work/prepare/test.zh --nbest 1",
    "task-table": "dp-rival nearest table table/test.source",
    "neural-pronouns": f"dp-neural run neural/transformer-{FULL_VARIANT} input/neural.zp.zh "
    "--write pronouns --precision fp32",
    "neural-copying": f"dp-neural run neural/recurrent-{FULL_VARIANT} table/train.source "
    "--precision fp32",
}
VARIANTS = ("sentence", "restored", "words", "pro", FULL_VARIANT)
SEGMENTS = '<refset setid="s">\n<DOC docid="D0" sysid="reference_1">\n{}</DOC>\n</refset>'
TVSUB_FILES = {
    "README.md": "# Corpus\n\n## License\n\nSynthetic test data.\n",
    "data/orignal/train/separated/2.zh": "来了\n坐吧\n",
    "data/orignal/train/separated/2.en": "I'm here.\nSit down.\n",
}
for split in ("dev", "test"):
    TVSUB_FILES |= {
        f"data/orignal/{split}/{split}.orignal.zh": "好了吗？\n不知道\n",
        f"data/orignal/{split}/{split}.orignal.en": "is it ready ?\nI don &apos;t know .\n",
        f"data/processed/{split}/{split}_oracle_dp_src": "它 好 了 吗 ?\n我 不 知道\n",
        f"data/processed/{split}/{split}_trg.sgm": SEGMENTS.format(
            "<seg id=1> is it ready ?</seg>\n<seg id=2> i don &apos;t know .</seg>\n"
        ),
    }


class FixtureWriter:
    def __init__(self, bin_directory, build_directory):
        self.bin_directory = bin_directory
        self.checkout = bin_directory.parent.parent
        self.root = build_directory / "fixtures"
        self.launchers = build_directory / "bin"
        self.root.mkdir(parents=True, exist_ok=True)
        self.launchers.mkdir(exist_ok=True)
        for command in [*bin_directory.glob("dp-*"), bin_directory / "dptools"]:
            launcher = self.launchers / command.name
            launcher.write_text(f"#!{bin_directory}/python\n{LAUNCHER_SOURCE}")
            launcher.chmod(0o755)

    def run_shell(self, command, *, patched=False):
        """Return stdout. Expected outputs come from the unpatched commands."""
        directories = [self.launchers] * patched + [self.bin_directory, os.environ["PATH"]]
        environment = {"PATH": os.pathsep.join(map(str, directories)), "OMP_NUM_THREADS": "1"}
        return subprocess.check_output(
            ["bash", "-ec", command], cwd=self.root, env=os.environ | environment, text=True
        )

    def build_target(self, target, command):
        if not (self.root / target).exists():
            self.run_shell(command, patched=True)

    def run_make(self, arguments):
        self.run_shell(
            f"make -f {self.checkout}/Makefile INSTALLED= BIN={self.launchers}/ {arguments}"
        )

    def write_file(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def copy_directory(self, source, destination):
        shutil.copytree(self.root / source, self.root / destination, dirs_exist_ok=True)

    def write_inputs(self):
        self.copy_directory(self.checkout / "pipelines/sample", "input")
        self.run_shell(
            "cd input; head -24 dev.gold.zh > neural.zh; head -24 dev.en > neural.en; "
            "sed 's/<[^>]*>/<zp>/g' neural.zh > neural.zp.zh; "
            r"sed -E 's/\b(I|[Ss]he)\b/he/g; s/\b[Yy]ou\b/they/g' test.en > test.wrong.en"
        )

    def write_work_directories(self):
        self.run_make(
            "prepare annotate detect translate neural WORK=work SEED=7 LM_ORDER=3 ENCODING=utf-8 "
            "ALIGNER=hmm SYMMETRIZE=grow-diag ANNOTATOR=placer DETECTOR=gated DECODER=embedded "
            "OPTIMIZER=mira GENERATED_INPUT=choices NEURAL_VARIANTS=restored NEURAL_PRESET=tiny "
            "NEURAL_UPDATES=10 NEURAL_SET='width=8 filter_size=8 updates=20 beam=1'"
        )
        self.build_target("packed", "dp-pack work --only smt -o packed")

    def write_detectors(self):
        self.build_target(
            "bert", f"python -c {shlex.quote(ENCODER_SOURCE)} input/train.zh input/train.en"
        )
        for name in ("context", "elman", "position", "bert"):
            self.copy_directory("work/lm/inserted", f"detectors/{name}/lm/inserted")
            self.build_target(
                f"detectors/{name}/detect/model",
                "dp-detect train work/annotate/train.tokens.zh --dev work/annotate/dev.labels.zh "
                f"--lm work/lm/inserted --detector {name} -o detectors/{name}/detect/model",
            )

    def write_ranker(self):
        self.build_target(
            "ranker", "dp-eval crc-train input/test.en input/test.wrong.en --encoder bert -o ranker"
        )
        # The release stores the encoder's absolute path. The tests run in the fixture root.
        manifest = self.root / "ranker/manifest.json"
        manifest.write_text(manifest.read_text().replace(f"{self.root}/", ""))

    def write_ngram_annotator(self):
        self.run_make(
            "ngram-work/annotate/model/manifest.json ngram-work/lm/zh/manifest.json "
            "WORK=ngram-work ALIGNER=diagonal ANNOTATOR=ngram LM_ORDER=4"
        )

    def write_tvsub_corpus(self):
        for name, text in TVSUB_FILES.items():
            self.write_file(f"tvsub-repository/{name}", text)
        git = "git -C tvsub-repository -c user.name=Test -c user.email=test@invalid"
        self.run_shell(f"{git} init -q; {git} add .; {git} commit -q --no-gpg-sign -m 'Add data'")
        self.run_make(
            "tvsub-work/corpus/{train,dev,test}/manifest.json WORK=tvsub-work CORPUS=tvsub "
            "TVSUB_REPOSITORY=tvsub-repository"
        )
        shutil.rmtree(self.root / "tvsub-repository/.git")

    def write_neural_models(self):
        self.build_target(
            "table", "dp-table input/questions.csv description question --seed 5 -o table"
        )
        pair = "input/neural.zh input/neural.en"
        self.build_target(
            "neural/transformer-data",
            f"dp-neural prepare {pair} --dev {pair} --labels input/neural.zh "
            "--set max_tokens=90 -o neural/transformer-data",
        )
        self.run_shell("sed 's/。/。<他>/' table/train.source > input/task.zh")
        pair = "input/task.zh table/train.target"
        self.build_target(
            "neural/recurrent-data",
            f"dp-neural prepare {pair} --dev {pair} --labels input/task.zh --monolingual "
            "-o neural/recurrent-data",
        )
        for backbone, command in FINE_TUNING.items():
            prefix = f"neural/{backbone}"
            self.build_target(
                f"{prefix}-sentence",
                f"dp-neural train {prefix}-data --updates 80 {NEURAL_OPTIONS} -o {prefix}-sentence",
            )
            self.build_target(f"{prefix}-{FULL_VARIANT}", f"{command} -o {prefix}-{FULL_VARIANT}")
            self.build_target(
                f"{prefix}-unfinished.run", f"STOP_UPDATE=30 {command} -o {prefix}-unfinished"
            )
        for variant in VARIANTS[1:-1]:
            self.build_target(
                f"neural/transformer-{variant}",
                "dp-neural train neural/transformer-data --start neural/transformer-sentence "
                f"--variant {variant} --updates 40 --precision fp32 "
                f"-o neural/transformer-{variant}",
            )

    def record_translations(self, variant):
        """The API selects the precision by CPU, so fp32 and bf16 must give the same output."""
        source = "input/neural.zh" if variant == "restored" else "input/neural.zp.zh"
        command = f"dp-neural run neural/transformer-{variant} {source} --precision"
        fp32, bf16 = (self.run_shell(f"{command} {name}").splitlines() for name in ("fp32", "bf16"))
        if fp32 != bf16:
            raise SystemExit(f"The output of variant={variant} differs between fp32 and bf16.")
        return {"source": source, "lines": fp32}

    def record_outputs(self, pool):
        api_results = pool.submit(self.run_shell, f"python -c {shlex.quote(API_SOURCE)}")
        outputs = pool.map(self.run_shell, COMMANDS.values())
        translations = pool.map(self.record_translations, VARIANTS)
        crc = self.run_shell(
            "dp-eval crc input/test.en input/test.{wrong.,}en --ranker ranker --json"
        )
        expected = json.loads(api_results.result()) | {
            "commands": {
                name: {"command": command, "stdout": stdout}
                for (name, command), stdout in zip(COMMANDS.items(), outputs, strict=True)
            },
            "neural": dict(zip(VARIANTS, translations, strict=True)),
            "fine_tuning": FINE_TUNING,
            "crc": json.loads(crc),
            "results": self.run_shell("dp-results work"),
        }
        self.write_file("expected.json", json.dumps(expected, ensure_ascii=False, indent=1))

    def write_archive(self, output_path):
        def normalize_member(member):
            if "tfevents" in member.name:
                return None
            return member.replace(mtime=10**9, uid=0, gid=0, uname="", gname="", deep=False)

        with tarfile.open(output_path, "w:xz", preset=9) as archive:
            for path in sorted(self.root.iterdir()):
                archive.add(path, path.name, filter=normalize_member)


def write_fixtures(bin_directory, output_path, build_directory):
    if output_path.exists():
        raise SystemExit(f"{output_path} exists. Fixtures of a release are never regenerated.")
    writer = FixtureWriter(bin_directory, build_directory)
    writer.write_inputs()
    with ThreadPoolExecutor(3) as pool:
        stages = writer.write_neural_models, writer.write_ngram_annotator, writer.write_tvsub_corpus
        futures = [pool.submit(stage) for stage in stages]
        writer.write_work_directories()
        writer.write_detectors()
        writer.write_ranker()
        for future in futures:
            future.result()
        writer.record_outputs(pool)
    writer.write_archive(output_path)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_fixtures(*[Path(name).resolve() for name in [*sys.argv[1:], temporary_directory][:3]])
