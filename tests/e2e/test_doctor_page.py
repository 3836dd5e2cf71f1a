"""docs/admins/doctor.md lists every finding that the code can print, and a test provokes each."""

import ast
import re

import parts

LITERAL = r'"(?:[^"\\]|\\.)*"'
# The level, and then the code. Each may be a choice between two.
SAYING = r'\bdoctor_say\(\s*[^,]+,((?:{0}|[^,"])*),((?:{0}|[^,"])*)[,)]'.format(LITERAL)
# Where a table or a macro gives doctor_say() its code.
INDIRECT = (r'\bLACK\(\s*doctor,\s*"(\w+)"', r'\{"(\w+_failed)", "', r'\{"\w+", "(\w+)",\s+"[A-Z]')


def printed():
    """All codes but those that only say that a check was passed."""
    codes = set()
    for file in (parts.REPO / "src").rglob("*.c"):
        text = file.read_text()
        if "doctor_say(" not in text:
            continue
        for level, code in re.findall(SAYING, text):
            if level.strip() != "LEVEL_OK":
                codes.update(re.findall(r'"(\w+)"', code))
        for pattern in INDIRECT:
            codes.update(re.findall(pattern, text))
    return codes


def listed():
    page = (parts.REPO / "docs/admins/doctor.md").read_text()
    cells = re.findall(r"(?m)^\| (`.*?) \| (?:fault|warning|note|any)\b", page)
    return {code for cell in cells for code in re.findall(r"`(\w+)`", cell)}


def named_in_tests():
    """The texts in the tests that run doctor, themselves or through a helper."""
    texts = set()
    for file in (parts.REPO / "tests/e2e").glob("test_*.py"):
        source = file.read_text()
        if file.name == "test_doctor_page.py" or not re.search(r"doctor|Diagnosis|\.findings\(",
                                                               source):
            continue
        texts.update(node.value for node in ast.walk(ast.parse(source))
                     if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {re.sub(r"^(fault|warning|note) ", "", text) for text in texts}


def test_the_page_lists_the_findings_that_the_code_has():
    assert len(listed()) > 80 and listed() == printed()


def test_each_finding_is_named_by_a_test_of_doctor():
    assert listed() - named_in_tests() == set()
