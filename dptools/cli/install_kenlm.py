"""dptools install-kenlm: build the optional kenlm package."""

import click

lazy from dptools.lm.kenlm_install import install_kenlm


@click.command()
def command() -> None:
    """Build and install the kenlm package, which reads KenLM's trie files.

    It needs pip and a C++ compiler, and takes a few minutes. It does nothing if a compatible
    kenlm is already installed. ARPA files and probing binaries do not need kenlm.
    """
    install_kenlm()
