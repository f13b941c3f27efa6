"""The site's Flower ClientApp: it carries frames to the door and back."""

from pathlib import Path

from flwr.app import Array, ArrayRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from fedwear_client.federation.door import Door
from fedwear_client.federation.frozen_snapshot import Snapshots
from fedwear_client.federation.site_model import Personaliser
from fedwear_client.federation.state import open_state


def client_app(state_folder: Path, site_folder: Path | None) -> ClientApp:
    """The app of an enrolled site. A receiver needs no site folder."""
    state = open_state(state_folder)
    data = Snapshots(state.database, site_folder, state_folder)
    return app_behind(Door(state, data, on_delivery=Personaliser(state, site_folder)))


def app_behind(door: Door) -> ClientApp:
    app = ClientApp()

    @app.train()
    def answer(message: Message, context: Context) -> Message:
        record = message.content.array_records.get("fedwear", ArrayRecord())
        try:
            frame = door.answer(record["frame"].data if "frame" in record else b"")
        except Exception as error:
            door.on_failure(error)
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see the site's log"), reply_to=message)
        content = RecordDict({"fedwear": ArrayRecord({"frame": Array("uint8", (len(frame),), "bytes", frame)})})
        return Message(content, reply_to=message)

    return app
