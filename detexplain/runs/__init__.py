"""Run folders that resume, and the workers that fill them. Knows no kind of study."""
