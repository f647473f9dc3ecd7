"""The learners behind the boosted basis. Each fits one model a fold, and keeps it as plain arrays."""
