"""The sila2 library's server and LockController, with a shaker and a CancelController added.

Arguments: a folder and a port. Prints "ready", and ends when its input does.
"""

import json
import logging
import os
import sys
import threading
from datetime import timedelta
from pathlib import Path

from sila2.features.lockcontroller import LockControllerFeature
from sila2.framework import Feature
from sila2.framework.constraints.fully_qualified_identifier import FullyQualifiedIdentifier
from sila2.server import FeatureImplementationBase, sila_server
from sila2.server.default_feature_implementations.lockcontroller_impl import LockControllerImpl
from sila2.server.silaservice_impl import SiLAServiceImpl

FOLDER, PORT = Path(sys.argv[1]), int(sys.argv[2])
REAL, BOOLEAN = "<Basic>Real</Basic>", "<Basic>Boolean</Basic>"
SPEED = """<Constrained><DataType><Basic>Integer</Basic></DataType>
<Constraints><MaximalInclusive>1500</MaximalInclusive></Constraints></Constrained>"""


def named(name):
    return f"<Identifier>{name}</Identifier><DisplayName>{name}</DisplayName><Description>-</Description>"


def typed(tag, name, kind):
    return f"<{tag}>{named(name)}<DataType>{kind}</DataType></{tag}>"


def member(tag, name, inside="", observable="No"):
    return f"<{tag}>{named(name)}<Observable>{observable}</Observable>{inside}</{tag}>"


def feature(originator, category, name, *members):
    return Feature(
        f'<Feature xmlns="http://www.sila-standard.org" SiLA2Version="1.0" FeatureVersion="1.0" '
        f'Originator="{originator}" Category="{category}">{named(name)}{"".join(members)}</Feature>'
    )


def received(*what):
    with (FOLDER / "wire.jsonl").open("a", encoding="utf-8") as wire:
        wire.write(json.dumps(what) + "\n")


class Shaker(FeatureImplementationBase):
    speed, shaking = 100, False
    cancelled = threading.Event()
    Shake_default_lifetime_of_execution = timedelta(minutes=5)

    def get_Speed(self, *, metadata):
        return self.speed

    def get_Shaking(self, *, metadata):
        return self.shaking

    def SetSpeed(self, Speed, *, metadata):
        received("SetSpeed", Speed)
        self.speed = Speed

    def SetRamp(self, Steps, *, metadata):
        received("SetRamp", [each._asdict() for each in Steps])

    def Jam(self, Letters, *, metadata):
        raise RuntimeError("It is jammed. " + "x" * Letters)

    def Dump(self, Letters, *, metadata):
        return ["x" * (Letters // 4)] * 4

    def Shake(self, Duration, *, metadata, instance):
        self.cancelled.clear()
        self.shaking = True
        instance.begin_execution()
        received("Shake", Duration)
        for _ in range(round(Duration / 0.05)):
            instance.progress = 0.25
            if self.cancelled.wait(0.05):
                threading.Event().wait(0.2)
                received("at rest")
                self.shaking = False
                raise RuntimeError("It was cancelled.")
        self.shaking = False
        return Duration


class Cancel(FeatureImplementationBase):
    def CancelAll(self, *, metadata):
        received("CancelAll")
        Shaker.cancelled.set()


STEP = f"<Structure>{typed('Element', 'Speed', SPEED)}{typed('Element', 'Seconds', REAL)}</Structure>"
LETTERS = typed("Parameter", "Letters", "<Basic>Integer</Basic>")
LINES = "<List><DataType><Basic>String</Basic></DataType></List>"
SHAKER = feature(
    "org.example",
    "mixing",
    "Shaker",
    member("Command", "SetSpeed", typed("Parameter", "Speed", SPEED)),
    member("Command", "SetRamp", typed("Parameter", "Steps", f"<List><DataType>{STEP}</DataType></List>")),
    member(
        "Command", "Shake", typed("Parameter", "Duration", REAL) + typed("Response", "Shaken", REAL), "Yes"
    ),
    member("Command", "Jam", LETTERS),
    member("Command", "Dump", LETTERS + typed("Response", "Lines", LINES)),
    member("Property", "Speed", f"<DataType>{SPEED}</DataType>"),
    member("Property", "Shaking", f"<DataType>{BOOLEAN}</DataType>"),
)
CANCEL = feature("org.silastandard", "core.commands", "CancelController", member("Command", "CancelAll"))


def offered(self, *, metadata):
    """While the file `odd` is there, also a feature whose identifier this library would not allow."""
    odd = ["com.3dlab/none/Printer/v1"] * (FOLDER / "odd").exists()
    return [each.fully_qualified_identifier for each in self.parent_server.features.values()] + odd


SiLAServiceImpl.get_ImplementedFeatures = offered
FullyQualifiedIdentifier.validate = lambda *_: True
logging.disable()
# Even with discovery off, the server would open mDNS sockets on every interface.
sila_server.SilaServiceBroadcaster = lambda: None
server = sila_server.SilaServer("Shaker", "Shaker", "A shaker.", "1.0", "https://example.org")
server.set_feature_implementation(SHAKER, Shaker(server))
server.set_feature_implementation(CANCEL, Cancel(server))
server.set_feature_implementation(LockControllerFeature, LockControllerImpl(server))
key, certificate = ((FOLDER / name).read_bytes() for name in ("key.pem", "certificate.pem"))
server.start("127.0.0.1", PORT, private_key=key, cert_chain=certificate, enable_discovery=False)
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
