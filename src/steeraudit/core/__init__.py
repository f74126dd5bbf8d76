"""What both kinds of evidence rest on: options, the plan, prompts, controls, claims and significance."""
