"""Class tables, and readers that turn files on disk into photos with label maps."""
