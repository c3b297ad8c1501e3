"""Tables: from a file or a frame to cells, and from columns to inputs and targets."""
