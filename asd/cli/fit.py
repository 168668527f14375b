"""The commands `asd fit`, `validate`, `test` and `predict`, which Lightning parses and runs."""

import argparse
from collections.abc import Sequence

SUMMARIES = {
    "fit": "train one network from a config (Lightning's command line)",
    "validate": "official metrics of a checkpoint, as during a fit",
    "test": "official metrics and plots of a checkpoint",
    "predict": "a checkpoint's scores for the test clips",
}
USUAL_OPTIONS = {
    "--config NAME|FILE": "a shipped config, which `asd configs` lists, or a file; a later one overrides an earlier",
    "--data.root DATA": "a folder or a manifest",
    "--data.machine NAME": "use this machine only",
    "--data.section NAME": "use this section only",
    "--data.num_workers N": "the loader's processes, in place of the number that suits the machine",
    "--ckpt_path FILE": "the checkpoint to resume or to measure",
    "--trainer.max_epochs N": "the length of a fit",
    "--model.lr RATE": "a learning rate in place of the optimiser's own",
    "--trainer.devices N": "the number of GPUs",
    "--track NAME": "tensorboard, wandb or wandb-online, beside the CSV log",
    "--set KEY=VALUE": "any setting by its dotted name; the same as --KEY=VALUE",
    "--model.help CLASS": "explain a task's settings, as of asd.training.Classification",
    "--data.help CLASS": "explain the data's settings, as of asd.training.ClipDataModule",
    "--print_config": "print every setting, and stop",
    "--help-all": "list every option, with those of Lightning's Trainer",
}


def run(arguments: Sequence[str]) -> None:
    """Run one of the commands. A plain `--help` lists the usual options, without the wait for importing Lightning.

    Args:
        arguments: The command and its options.
    """
    command, *options = arguments
    if options in (["--help"], ["-h"]):
        parser = argparse.ArgumentParser(f"asd {command}", "%(prog)s [OPTIONS]", SUMMARIES[command])
        for option, text in USUAL_OPTIONS.items():
            name, _, value = option.partition(" ")
            parser.add_argument(name, help=text, metavar=value or None, action="store" if value else "store_const")
        parser.parse_args(options)
    from asd.training import cli

    cli.run([command, *("--help" if option == "--help-all" else option for option in options)])
