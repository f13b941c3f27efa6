import gc

from fedwear_common.memory import collector_paused


def test_the_collector_stays_paused_until_the_outermost_block_ends():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()


def test_the_collector_runs_again_if_one_pause_ends_just_as_another_begins(monkeypatch):
    first, is_enabled = collector_paused(), gc.isenabled

    def overtaken_by_another_thread():
        seen = is_enabled()
        first.__exit__(None, None, None)
        return seen

    first.__enter__()
    monkeypatch.setattr(gc, "isenabled", overtaken_by_another_thread)
    with collector_paused():
        pass
    assert is_enabled()
