"""Rules for the Project app."""

from app.model_rules.definitions import AppRules, ArchiveCascade, DeletionRule, ModelRules, UnusedReferenceRule

RULES = AppRules(
    models={
        "project.project": ModelRules(label="Projects", archive_cascade=ArchiveCascade("project.task", "project_id")),
        "project.delete.wizard": ModelRules(
            deletion_rule=DeletionRule(("confirm_delete",), ("project_ids", "project_ids.tasks"))
        ),
        "project.task": ModelRules(
            label="Tasks",
            archive_cascade=ArchiveCascade("project.task", "parent_id"),
            unused_reference_rules=(
                # Odoo sets the first when it creates a task itself, and the second for each assignee.
                UnusedReferenceRule(("sale.order.line:task_id", "project.task.stage.personal:task_id")),
                UnusedReferenceRule(("product.template:task_template_id",), (["is_template", "=", False],)),
            ),
        ),
        "project.task.type": ModelRules(archive_cascade=ArchiveCascade("project.task", "stage_id")),
        "project.project.stage": ModelRules(archive_cascade=ArchiveCascade("project.project", "stage_id")),
    },
)
