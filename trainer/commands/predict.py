"""deeplab predict"""

from absl import flags

from deeplab.errors import ConfigError, DataError, some_of
from trainer.commands import POLYGON_FORMATS, define_model_flags, define_tiles_flag
from trainer.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    define_tiles_flag(values)
    flags.DEFINE_multi_string(
        "input",
        None,
        "A photo, video, folder, quoted glob or URL. May repeat.",
        values,
        required=True,
    )
    flags.DEFINE_string("output", None, "The folder for the results.", values, required=True)
    flags.DEFINE_multi_enum(
        "format",
        [],
        POLYGON_FORMATS,
        "Also writes pre-labels for an annotation tool. May repeat.",
        values,
    )
    flags.DEFINE_boolean(
        "track", None, "Takes a folder's photos as frames. Default: with a video model.", values
    )


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    from deeplab.inference.inputs import find_inputs, with_pages
    from deeplab.inference.results import output_folder, predict_all
    from deeplab.inference.sequences import find_clips, track_all
    from trainer.commands.model_flags import load_predictor
    from trainer.reporting.terminal import Terminal

    terminal, folder = Terminal(), values.output.rstrip("/")
    inputs, left_out = find_inputs(values.input)
    are_videos = [file.is_video for file in inputs]
    if values.track is False and any(are_videos):
        raise ConfigError("--notrack has no effect on a video, which is always tracked. Remove it.")
    predictor = load_predictor(values)
    inputs = list(with_pages(inputs, predictor.model.bands))
    as_frames = all(are_videos) or (
        bool(predictor.model.tracker) if values.track is None else values.track
    )
    if any(are_videos) and not as_frames:
        raise ConfigError(
            "--input has both videos and photos. Predict on them apart, or pass --track."
        )
    if (formats := list(dict.fromkeys(values.format))) and as_frames:
        raise ConfigError("--format writes photos, not tracks. Remove it, or pass --notrack.")
    if values.tiles == "on" and as_frames:
        raise ConfigError("--tiles has no effect on frames, which are seen whole. Remove it.")
    with output_folder(folder, formats):
        if as_frames:
            clips = find_clips(inputs)
            for gap in (gap for clip in clips for gap in clip.gaps):
                terminal.say(f"Note: {gap}. Tracks may break there.")
            frames = sum(clip.length for clip in clips)
            with terminal.progress("Frames", frames, quiet_start=True) as advance:
                faults = track_all(predictor, clips, folder, advance)
            count, what, files = len(clips), "sequences", "panoptic_maps/, panoptic.json, panoptic/"
        else:
            with terminal.progress("Photos", len(inputs), quiet_start=True) as advance:
                faults = predict_all(predictor, inputs, folder, advance, formats, terminal.say)
            count, what = len(inputs), "photos"
            files = ", ".join(["panoptic.json", "panoptic/", *(f"{name}/" for name in formats)])
    if done := count - len(faults):
        terminal.say(
            f"Wrote {files}, overlays/ and three .csv tables to {folder}. {what.title()}: {done:,}"
        )
    if left_out:
        terminal.say(
            f"Left out, as hidden or not photos: {len(left_out):,} ({some_of(left_out, 20)})"
        )
    if faults:
        raise DataError("\n  ".join([f"{len(faults)} of {count} {what} failed.", *faults]))
