"""deeplab predict"""

from absl import flags

from deeplab.errors import ConfigError, DataError
from trainer.commands import define_model_flags


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    flags.DEFINE_multi_string(
        "input",
        None,
        "A photo, video, folder, quoted glob or URL. May repeat.",
        values,
        required=True,
    )
    flags.DEFINE_string("output", None, "The folder for the results.", values, required=True)
    flags.DEFINE_boolean(
        "track", None, "Takes a folder's photos as frames. Default: with a video model.", values
    )


def run(values: flags.FlagValues) -> None:
    from deeplab.datasets.files import gfile
    from deeplab.inference.batch import find_inputs, predict_all
    from deeplab.inference.sequences import find_clips, track_all
    from trainer.model_flags import load_predictor
    from trainer.terminal import Terminal

    terminal, folder = Terminal(), values.output.rstrip("/")
    if gfile.exists(f"{folder}/panoptic.json"):
        raise ConfigError(f"{folder}/panoptic.json exists already. Choose another --output.")
    inputs = find_inputs(values.input)
    predictor, are_videos = load_predictor(values), [file.is_video for file in inputs]
    as_frames = bool(predictor.tracker) if values.track is None else values.track
    if as_frames or all(are_videos):
        clips = find_clips(inputs)
        for gap in (gap for clip in clips for gap in clip.gaps):
            terminal.say(f"Note: {gap}. Tracks may break there.")
        with terminal.progress("Frames", sum(c.length for c in clips), quiet_start=True) as advance:
            faults = track_all(predictor, clips, folder, advance)
        count, what, files = len(clips), "sequences", "panoptic_maps/, panoptic.json, panoptic/"
    elif any(are_videos):
        raise ConfigError(
            "--input has both videos and photos. Predict on them apart, or pass --track."
        )
    else:
        with terminal.progress("Photos", len(inputs), quiet_start=True) as advance:
            faults = predict_all(predictor, inputs, folder, advance)
        count, what, files = len(inputs), "photos", "panoptic.json, panoptic/"
    if done := count - len(faults):
        terminal.say(f"Wrote {files} and overlays/ to {folder}. {what.title()}: {done:,}")
    if faults:
        raise DataError("\n  ".join([f"{len(faults)} of {count} {what} failed.", *faults]))
