"""What people read: the terminal, tables, pictures and report.html."""
