"""From Hydra's config to a frozen spec, and from that to a run."""
