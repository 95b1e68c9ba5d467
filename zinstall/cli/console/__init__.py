"""What the commands share: options, prompts, output, and following a run."""
