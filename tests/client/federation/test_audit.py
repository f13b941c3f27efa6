import pytest

from fedwear_client.federation.audit import AuditEntry
from fedwear_client.federation.database import transaction
from fedwear_client.federation.state import create_state
from fedwear_common.errors import UserError
from fedwear_common.models.trainer import Release


@pytest.fixture
def state(tmp_path):
    state = create_state(tmp_path)
    with transaction(state.database):
        for number in range(1, 5):
            state.audit.append(AuditEntry(asked=f"question {number}", release=Release(2.0)))
            state.database.execute("INSERT INTO charges VALUES (2.0, 1.0, 1)")
    return state


def test_an_untouched_log_verifies_and_reads_in_order(state):
    with transaction(state.database):
        for number in range(5, 451):
            state.audit.append(AuditEntry(asked=f"question {number}"))
    assert state.audit.verify() == 450
    assert [entry.asked for entry in state.audit.entries()] == [f"question {number}" for number in range(1, 451)]


@pytest.mark.parametrize("statement", ["UPDATE audit SET entry = ''", "DELETE FROM audit"])
def test_the_log_is_append_only(state, statement):
    with pytest.raises(state.database.IntegrityError, match="append only"):
        state.database.execute(statement)


@pytest.mark.parametrize(
    ("edit", "place"),
    [
        ("UPDATE audit SET entry = replace(entry, 'question 2', 'question 9')", "entry 2"),
        ("DELETE FROM audit WHERE number = 1", "entry 1"),
        ("DELETE FROM audit WHERE number = 4", "entry 4"),
        ("DELETE FROM audit WHERE number = 4; UPDATE audit_head SET number = 3", "its end"),
        ("DELETE FROM audit; DELETE FROM audit_head; DELETE FROM charges", "its end"),
        (
            "UPDATE audit SET number = -number WHERE number > 2; UPDATE audit SET number = 7 + number WHERE number < 0",
            "entry 3",
        ),
        ("INSERT INTO audit SELECT 5, entry, signature FROM audit WHERE number = 4", "entry 5"),
        ("DELETE FROM charges WHERE rowid = 1", "ledger"),
    ],
)
def test_an_edited_log_fails_verification_also_after_further_entries(state, edit, place):
    state.database.executescript(f"DROP TRIGGER audit_is_not_changed; DROP TRIGGER audit_is_not_deleted; {edit}")
    with pytest.raises(UserError, match=f"audit log, {place}"):
        state.audit.verify()
    try:
        state.audit.append(AuditEntry(asked="later"))
    except (UserError, state.database.IntegrityError):
        return  # a site that cannot log sends nothing
    with pytest.raises(UserError, match=f"audit log, {place}"):
        state.audit.verify()


def test_a_line_of_the_log_cannot_steer_the_terminal():
    assert str(AuditEntry(asked="x", rule="error", reason="a", detail="b\n\x1b[2Jc")).isprintable()
