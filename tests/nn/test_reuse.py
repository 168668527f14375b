import torch
from support import small_ast

import asd.nn
from asd.nn import reuse


def test_an_encoder_runs_on_a_clip_once_until_it_or_the_clip_changes(monkeypatch):
    small_ast("ast")
    first, second, clips, calls = asd.nn.Encoder("ast"), asd.nn.Encoder("ast"), torch.randn(3, 8000), []
    expected = first.grid(clips).mean(1)
    for encoder in first, second:
        encoder.model.register_forward_hook(lambda *_: calls.append(None))
    torch.testing.assert_close(reuse.clip_vectors(first, clips), expected)
    torch.testing.assert_close(reuse.clip_vectors(second, clips.flip(0)), expected.flip(0))
    assert len(calls) == 3

    clips[1] *= 2
    torch.testing.assert_close(reuse.clip_vectors(first, clips), first.grid(clips).mean(1))
    first.load_state_dict({name: 2 * value for name, value in first.state_dict().items()})
    torch.testing.assert_close(reuse.clip_vectors(first, clips), first.grid(clips).mean(1))

    monkeypatch.setattr(reuse, "_MOST", len(reuse._vectors))
    reuse.clip_vectors(first, torch.randn(3, 8000))
    assert len(reuse._vectors) == reuse._MOST
