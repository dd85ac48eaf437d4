"""report.html: one page that tells how a run went."""
