"""PQ by the paper's definition and the official scorer's rules, one pair of masks at a time."""

import collections


def plain_pq(images, thing_ids):
    """`images` holds (true id map, true segments, predicted id map, predicted segments)."""
    tallies = collections.defaultdict(collections.Counter)
    for true_map, truths, predicted_map, predictions in images:
        void, found = true_map == 0, set()
        crowds = {s["category_id"]: true_map == s["id"] for s in truths if s["iscrowd"]}
        individuals = [segment for segment in truths if not segment["iscrowd"]]
        for prediction in predictions:
            category, mask = prediction["category_id"], predicted_map == prediction["id"]
            for truth in (s for s in individuals if s["category_id"] == category):
                true_mask = true_map == truth["id"]
                iou = (mask & true_mask).sum() / ((mask & ~void) | true_mask).sum()
                if iou > 0.5:
                    tallies[category].update(tp=1, iou=iou)
                    found.add(truth["id"])
                    break
            else:
                if (mask & (void | crowds.get(category, False))).sum() / mask.sum() <= 0.5:
                    tallies[category].update(fp=1)
        for truth in individuals:
            if truth["id"] not in found:
                tallies[truth["category_id"]].update(fn=1)

    def mean(categories):
        rows = [tallies[category] for category in categories]
        scores = [row["iou"] / (row["tp"] + row["fp"] / 2 + row["fn"] / 2) for row in rows]
        return sum(scores) / len(scores) if scores else None

    return {
        "pq": mean(tallies),
        "pq_things": mean(tallies.keys() & thing_ids),
        "pq_stuff": mean(tallies.keys() - thing_ids),
    }
