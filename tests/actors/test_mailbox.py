import pytest
import trio
import trio.testing
from deniable.actors._mailbox import Mailbox
from scripts import run


async def test_a_cancelled_receive_leaves_a_waiting_item(autojump_clock):
    mailbox = Mailbox()
    mailbox.send_nowait("kept")
    with trio.CancelScope() as scope:
        scope.cancel()
        await mailbox.receive()
    assert scope.cancelled_caught
    with trio.fail_after(1), trio.testing.assert_checkpoints():
        assert await mailbox.receive() == "kept"


async def test_an_item_sent_after_a_cancelled_wait_goes_to_the_next_receive(autojump_clock):
    mailbox = Mailbox()
    with pytest.raises(trio.TooSlowError), trio.fail_after(1):
        await mailbox.receive()
    mailbox.send_nowait("first")
    mailbox.send_nowait("second")
    assert [await mailbox.receive(), await mailbox.receive()] == ["first", "second"]


@pytest.mark.parametrize("is_waiting", [False, True])
async def test_an_item_that_was_taken_survives_a_cancellation(is_waiting):
    mailbox, got = Mailbox(), []

    async def read(task_status):
        task_status.started()
        got.append(await mailbox.receive())

    if not is_waiting:
        mailbox.send_nowait("item")
    async with trio.open_nursery() as nursery:
        await nursery.start(read)
        if is_waiting:
            await trio.testing.wait_all_tasks_blocked()
            mailbox.send_nowait("item")
        nursery.cancel_scope.cancel()
    assert got == ["item"]


def test_a_message_goes_down_the_rows_by_previous():
    async def relay(user):
        await user.send(user.previous, [*await user.receive(list), user.row])

    async def lead(analyst):
        await analyst.send(3, [])
        return await analyst.receive_from(list)

    assert run(lead, range(4), declare={"user": relay}).result == (0, [3, 2, 1, 0])
