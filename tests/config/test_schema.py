import json
import subprocess
import sys

from google.protobuf import descriptor_pb2

from deeplab.models.config import load_config
from deeplab.protos.config_pb2 import ExperimentOptions
from tests.support.reference import ROOT, shared

POOL = ExperimentOptions.DESCRIPTOR.file.pool


def test_every_field_of_deeplab2_has_its_name_number_type_and_default():
    for name, message in json.loads(shared("reference/schema.json").read_text()).items():
        ours = POOL.FindMessageTypeByName(name.replace("deeplab2.", "deeplab."))
        for expected in message["fields"]:
            field = ours.fields_by_name[expected["name"]]
            kind = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            kind = field.message_type.full_name if field.message_type else kind
            assert field.number == expected["number"]
            assert kind == expected["type"].replace("deeplab2.", "deeplab.")
            assert field.has_presence == (expected["label"] == "optional")
            assert getattr(field.containing_oneof, "name", None) == expected["oneof"]
            if field.has_presence and not field.message_type:
                default = field.default_value
                assert (
                    default == expected["default"] or abs(default / expected["default"] - 1) < 1e-6
                )


def test_all_of_deeplab2s_configs_parse():
    paths = list(shared("reference/configs").rglob("*.textproto"))
    assert len(paths) == 60
    assert all(
        load_config(str(path)).model_options.WhichOneof("meta_architecture") for path in paths
    )


def test_the_generated_modules_are_those_of_the_proto_files(tmp_path):
    sources = [f"protos/{path.name}" for path in (ROOT / "protos").glob("*.proto")]
    flags = ["--proto_path=deeplab/protos=protos", f"--descriptor_set_out={tmp_path / 'set'}"]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", *flags, *sources], cwd=ROOT, check=True
    )

    def drop_json_names(message):
        for field in message.field:
            field.ClearField("json_name")
        for nested in message.nested_type:
            drop_json_names(nested)

    for compiled in descriptor_pb2.FileDescriptorSet.FromString(
        (tmp_path / "set").read_bytes()
    ).file:
        for message in compiled.message_type:
            drop_json_names(message)
        assert compiled.SerializeToString() == POOL.FindFileByName(compiled.name).serialized_pb
