"""The tvsub download, from a small local repository with the same layout."""

import pytest

LICENSE_TEXT = "Only for testing."


def build_sgml(*references):
    documents = (
        f'<DOC docid="D{document_index}" sysid="reference_{name}">\n'
        + "".join(
            f"<p>\n<seg id={segment_id}> {line}</seg>\n</p>\n"
            for segment_id, line in enumerate(episode, 1)
        )
        + "</DOC>\n"
        for name, episodes in enumerate(references, 1)
        for document_index, episode in enumerate(episodes)
    )
    return f'<refset setid="s">\n{"".join(documents)}</refset>'


FIRST_REFERENCE = [["is it ready ?", "i don &apos;t know ."], ["a well @-@ made key"]]
SECOND_REFERENCE = [["done ?", "no idea ."], ["a good key"]]
FILES = {
    "README.md": f"# Corpus\n\n## License\n\n{LICENSE_TEXT}\n\n## Thanks\n\nTo nobody.\n",
    "data/orignal/train/separated/2.zh": "来了\r\n坐吧",
    "data/orignal/train/separated/2.en": "I'm here.\nSit down.\n",
    "data/orignal/train/separated/2.np.tk.qb.es.zh": "来 了\n坐 吧\n",
    "data/orignal/train/separated/7.zh": "一\n二\n",
    "data/orignal/train/separated/7.en": "One.\n",
    "data/orignal/train/separated/10.zh": "走吧\n",
    "data/orignal/train/separated/10.en": "Let's go.\n",
    "data/processed/dev/dev_trg.sgm": build_sgml(FIRST_REFERENCE),
    "data/processed/test/test_trg.sgm": build_sgml(FIRST_REFERENCE, SECOND_REFERENCE),
}
for split in ("dev", "test"):
    raw, processed = f"data/orignal/{split}/{split}.orignal", f"data/processed/{split}/{split}"
    FILES |= {
        f"{raw}.zh": "好了吗？\n唉  不知道 \n好钥匙\n",
        f"{raw}.en": "is it ready ? \nI don &apos;t know . \na key\n",
        f"{processed}_src": "好 了 吗 ?\n唉 不 知道\n好 钥匙\n",
        f"{processed}_oracle_dp_src": "它 好 了 吗 ?\n唉 我 不 知道\n它 是 好 钥匙\n",
    }


@pytest.fixture
def create_repository(run, write, tmp_path):
    def create_repository(files):
        for name, text in files.items():
            write(f"remote/{name}", text)
        git = "git", "-C", tmp_path / "remote", "-c", "user.name=T", "-c", "user.email=t@invalid"
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add data"]):
            run(*git, *command)
        return (tmp_path / "remote").as_uri()

    return create_repository


def test_make_downloads_once_and_prints_license(make, get_built_steps, create_repository, tmp_path):
    work = tmp_path / "work"
    goals = [work / "corpus" / split / "manifest.json" for split in ("train", "dev", "test")]
    result = make(
        *goals, f"WORK={work}", "CORPUS=tvsub", f"TVSUB_REPOSITORY={create_repository(FILES)}"
    )
    assert LICENSE_TEXT in result.stderr
    assert "To nobody" not in result.stderr
    assert "Skipped episode 7" in result.stderr
    copied = {
        str(path.relative_to(work / "corpus")): path.read_text()
        for path in work.glob("corpus/*/*.[ez][nh]")
    }
    held_out = {
        "text.zh": "好了吗？\n唉  不知道\n\n好钥匙\n",
        "text.en": "is it ready?\nI don't know.\n\na key\n",
        "gold.zh": "<它>好了吗？\n唉  <我>不知道\n\n好钥匙\n",
    }
    assert copied == {
        "train/text.zh": "来了\n坐吧\n\n走吧\n",
        "train/text.en": "I'm here.\nSit down.\n\nLet's go.\n",
        **{f"{split}/{name}": text for split in ("dev", "test") for name, text in held_out.items()},
        "test/ref0.en": "is it ready?\ni don't know.\n\na well-made key\n",
        "test/ref1.en": "done?\nno idea.\n\na good key\n",
    }
    assert not list(work.rglob(".git"))
    assert not get_built_steps(make(*goals, f"WORK={work}"))


@pytest.mark.parametrize("missing", ["README.md", "test_trg.sgm", "dev.orignal.zh", "separated"])
def test_corpus_tvsub_rejects_unexpected_layout(run, create_repository, tmp_path, missing):
    url = create_repository({name: text for name, text in FILES.items() if missing not in name})
    result = run("dp-corpus", "tvsub", tmp_path / "out", "--repository", url, fails=True)
    assert "does not have the tvsub directory layout" in result.stderr
    assert missing in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["remote"]


def test_failed_download_reports_git_error_and_hint(run, tmp_path):
    command = "dp-corpus", "tvsub", tmp_path / "out", "--repository", tmp_path / "nowhere"
    result = run(*command, fails=True, env={"LC_ALL": "C"})
    assert "does not exist" in result.stderr
    assert "TVSUB_REPOSITORY" in result.stderr
    assert not list(tmp_path.iterdir())
