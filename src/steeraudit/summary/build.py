"""What `build` adds to a sweep in free text."""

from steeraudit.summary.estimate import StudyResult


class Build(StudyResult, total=False):
    trait_file: str  # the system prompts and questions, which the user can edit and give back
