"""A workbench on loopback, whose learner runs in the test's own process when the test says so."""

import csv
import io
from contextlib import contextmanager

from serving_support import listening

from modeling_hidec.tasks.workbench import learner
from modeling_hidec.tasks.workbench.app import create_app
from modeling_hidec.tasks.workbench.project import claimed_project

SECRET = "sesame"
TAXONOMY = "Billing > Refund\nGift cards\nToys > Dolls\nToys > Kites\n"


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def ids_of(row):
    return [" > ".join(path) for path in row["labels"]]


class InlineWorker:
    failure = None

    def __init__(self, project, encoder):
        self.project = project
        self.encoder = encoder
        self.start()

    def start(self):
        self.wanted = []
        self.learner = learner.Learner(self.project, self.encoder)

    def close(self):
        pass

    def ask_about(self, text):
        self.wanted.append(text)

    def catch_up(self):
        while self.learner.step(self.wanted):
            self.wanted = []


class Clerk:
    """Does what the page does."""

    def __init__(self, client, project=None, worker=None):
        self.client = client
        self.project = project
        self.worker = worker

    def get(self, path, **params):
        return self.client.get(path, params=params).raise_for_status().json()

    def post(self, path, **body):
        response = self.client.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, path, **body):
        response = self.client.post(path, json=body)
        assert response.status_code == 422, response.text
        return response.json()["error"]

    def bring(self, kind, name, content):
        upload = self.client.put("uploads", params={"name": name}, content=content).raise_for_status().json()
        return self.post(f"read/{kind}", **upload)

    def start(self, texts, taxonomy=TAXONOMY):
        self.bring("taxonomy", "taxonomy.txt", taxonomy)
        self.bring("table", "rows.csv", as_csv(["id", "text"], *enumerate(texts, 100)))
        self.post("start", with_labels=False)

    def rows(self, **wanted):
        return self.post("rows", filter=wanted, start=0)["shown"]

    def label(self, row, labels):
        return self.post("label", text=row["id"], action=row["action"], labels=labels)

    def review(self, gold, count):
        """`gold` has each text's labels, or None for one to skip."""
        for _ in range(count):
            row = self.get("next")
            self.label(row, gold[row["text"]])

    def download(self, name):
        return self.client.get(f"download/{name}").raise_for_status().content

    def table(self, name):
        return list(csv.DictReader(io.StringIO(self.download(f"{name}.csv").decode("utf-8-sig"))))


@contextmanager
def workbench_on(folder, encoder=None):
    with claimed_project(folder) as project:
        worker = InlineWorker(project, encoder)
        with listening(create_app(project, worker, SECRET), f"/{SECRET}/") as client:
            yield Clerk(client, project, worker)
