"""`hidec serve --rules`."""

from fastapi.testclient import TestClient
from input_files import write

from modeling_hidec import load
from modeling_hidec.tasks.serve.app import create_app
from modeling_hidec.tasks.serve.options import ServeOptions


def test_each_row_gets_the_servers_rules_and_a_request_cannot_name_a_file(trained, tmp_path):
    options = ServeOptions(rules=str(write(tmp_path, "brand,label\nAcme,Dolls\n", "rules.csv")))
    other = write(tmp_path, "brand,label\nAcme,Refund\n", "other.csv")
    rows = [{"text": "kites wind", "Brand": "Acme"}, "kites wind"]
    with TestClient(create_app(load(trained()), options), base_url="http://127.0.0.1") as client:
        answers = client.post("/predict", json={"inputs": rows}).json()
        assert [(best["id"], best.get("rule")) for [best] in answers] == [("Toys > Dolls", 2), ("Toys > Kites", None)]
        refusal = client.post("/predict", json={"inputs": rows, "parameters": {"rules": str(other)}})
        assert refusal.status_code == 422 and "no parameter 'rules'" in refusal.text
        assert (
            "nearest column is 'brands'" in client.post("/predict", json={"inputs": {"text": "a", "brands": "x"}}).text
        )
