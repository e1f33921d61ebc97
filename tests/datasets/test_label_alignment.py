import pytest

from dptools.datasets.label_alignment import mark_inserted_pronouns


@pytest.mark.parametrize(
    ("line", "labeled_line", "expected"),
    [
        ("到了  累吗？", "我们 到 了 你 累 吗 ?", "<我们>到了  <你>累吗？"),
        ("找到了，走吧", "找到 它 了 , 我们 走 吧", "找到<它>了，<我们>走吧"),
        ("谢谢！", "谢谢 你 !", "谢谢<你>！"),
        ("钥匙呢", "我的钥匙 呢", "<我的>钥匙呢"),
        ('说"好"。', "他 说 &quot; 好 &quot; .", '<他>说"好"。'),
        ("走吧", "走 吧", "走吧"),
        ("走吧", "你 快 走 吧", None),
    ],
)
def test_mark_inserted_pronouns_converts_words_to_marks(line, labeled_line, expected):
    assert mark_inserted_pronouns(line, labeled_line) == expected
