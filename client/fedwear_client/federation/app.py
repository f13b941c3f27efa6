"""The site's Flower ClientApp: it carries frames to the door and back."""

from pathlib import Path

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from fedwear_client.federation.door import Door
from fedwear_client.federation.frozen_snapshot import Snapshots
from fedwear_client.federation.site_model import Personaliser
from fedwear_client.federation.state import open_state
from fedwear_common.deployment.frames import content_of, frame_in


def client_app(state_folder: Path, site_folder: Path | None) -> ClientApp:
    """The app of an enrolled site. A receiver needs no site folder."""
    state = open_state(state_folder)
    data = Snapshots(state.database, site_folder, state_folder)
    return app_behind(Door(state, data, on_delivery=Personaliser(state, site_folder)))


def app_behind(door: Door) -> ClientApp:
    app = ClientApp()

    @app.train()
    def answer(message: Message, context: Context) -> Message:
        try:
            frame = door.answer(frame_in(message))
        except Exception as error:
            door.on_failure(error)
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see the site's log"), reply_to=message)
        return Message(content_of(frame), reply_to=message)

    return app
