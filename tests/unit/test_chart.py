"""Properties of the Helm chart that need no Kubernetes. `scripts/check-deployment` tests them with Helm."""

from tests.support.odoo import ROOT


def test_data_volume_is_annotated_to_outlive_its_release():
    documents = (ROOT / "docker/chart/templates/volumes.yaml").read_text().split("---")
    [claim] = [document for document in documents if "kind: PersistentVolumeClaim" in document]
    assert "\n    helm.sh/resource-policy: keep" in claim.partition("\nspec:")[0]
