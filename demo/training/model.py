"""K3's forward pass in plain PyTorch. Parameters have their published names."""

import mxfp4
import shape as s
import torch
from torch import Tensor, nn
from torch.nn import functional as f

CHUNK = 16  # The most positions whose decays can be split into two factors in float32.


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=0.5 * inputs**-0.5)
    return layer


def situ(gate: Tensor, up: Tensor) -> Tensor:
    capped = s.GATE_CAP * (gate / s.GATE_CAP).tanh() * gate.sigmoid()
    return capped * s.UP_CAP * (up / s.UP_CAP).tanh()


class Norm(nn.Module):
    def __init__(self, width: int, epsilon: float = s.EPSILON) -> None:
        super().__init__()
        self.weight, self.epsilon = nn.Parameter(torch.ones(width)), epsilon

    def forward(self, x: Tensor) -> Tensor:
        return f.rms_norm(x.float(), self.weight.shape, self.weight, self.epsilon)


def mix(candidates: list[Tensor], norm: Norm, row: nn.Linear) -> Tensor:
    stacked = torch.stack([each.float() for each in candidates])
    scores = (norm(stacked) * row.weight).sum(-1, keepdim=True)
    return (scores.softmax(0) * stacked).sum(0)


def delta_rule(q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> Tensor:
    """KDA's recurrence in its chunked form. All are [batch, heads, positions, width]."""
    q, k, v, decay, beta = (x.unflatten(2, (-1, CHUNK)) for x in (q, k, v, decay, beta))
    total = decay.cumsum(-2)
    q_in, k_in, k_out = q * total.exp(), k * total.exp(), k * (-total).exp()
    k_end, end = k * (total[..., -1:, :] - total).exp(), total[..., -1, :, None].exp()
    looks = (q_in @ k_out.mT).tril()
    # The inverse of 1 + N is (1 - N)(1 + N²)(1 + N⁴)(1 + N⁸), since N¹⁶ is zero.
    power = beta * (k_in @ k_out.mT).tril(-1)
    inverse = torch.eye(CHUNK, device=q.device) - power
    for _ in range(3):
        power = power @ power
        inverse = inverse + inverse @ power
    new, known = inverse @ (beta * v), inverse @ (beta * k_in)
    state = q.new_zeros(*q.shape[:2], s.KDA_DIM, s.KDA_DIM)
    states, updates = [], []
    for chunk in zip(*(x.unbind(2) for x in (new, known, k_end, end)), strict=True):
        states.append(state)
        updates.append(chunk[0] - chunk[1] @ state)
        state = chunk[3] * state + chunk[2].mT @ updates[-1]
    return (q_in @ torch.stack(states, 2) + looks @ torch.stack(updates, 2)).flatten(2, 3)


class Kda(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = s.KDA_HEADS * s.KDA_DIM
        self.q_proj, self.k_proj, self.v_proj, self.g_proj = (
            linear(s.HIDDEN, width) for _ in range(4)
        )
        self.q_conv1d, self.k_conv1d, self.v_conv1d = (
            nn.Conv1d(width, width, s.TAPS, groups=width, bias=False) for _ in range(3)
        )
        self.f_a_proj, self.f_b_proj = linear(s.HIDDEN, s.KDA_DIM), linear(s.KDA_DIM, width)
        self.b_proj, self.o_proj = linear(s.HIDDEN, s.KDA_HEADS), linear(width, s.HIDDEN)
        self.A_log = nn.Parameter(torch.zeros(s.KDA_HEADS))
        self.dt_bias = nn.Parameter(torch.empty(width).uniform_(-7, -2))
        self.o_norm = Norm(s.KDA_DIM)

    def forward(self, x: Tensor) -> Tensor:
        def heads(y: Tensor) -> Tensor:
            return y.float().unflatten(-1, (s.KDA_HEADS, -1)).transpose(1, 2)

        def convolved(projection: nn.Linear, taps: nn.Conv1d) -> Tensor:
            return heads(f.silu(taps(f.pad(projection(x).mT, (s.TAPS - 1, 0))).mT))

        def unit(y: Tensor) -> Tensor:
            return y * (y.square().sum(-1, keepdim=True) + 1e-6).rsqrt()

        q = unit(convolved(self.q_proj, self.q_conv1d)) * s.KDA_DIM**-0.5
        k = unit(convolved(self.k_proj, self.k_conv1d))
        v = convolved(self.v_proj, self.v_conv1d)
        z = heads(self.f_b_proj(self.f_a_proj(x)) + self.dt_bias)
        decay = s.DECAY_BOUND * (self.A_log.exp()[:, None, None] * z).sigmoid()
        beta = heads(self.b_proj(x)).sigmoid()
        with torch.autocast(x.device.type, enabled=False):
            out = delta_rule(q, k, v, decay, beta)
        gated = self.o_norm(out) * heads(self.g_proj(x)).sigmoid()
        return self.o_proj(gated.transpose(1, 2).flatten(2))


class Mla(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        values = s.MLA_HEADS * s.VALUE_DIM
        self.q_a_proj, self.q_a_layernorm = linear(s.HIDDEN, s.Q_RANK), Norm(s.Q_RANK, 1e-6)
        self.q_b_proj = linear(s.Q_RANK, s.MLA_HEADS * (s.NOPE_DIM + s.ROPE_DIM))
        self.kv_a_proj_with_mqa = linear(s.HIDDEN, s.KV_RANK + s.ROPE_DIM)
        self.kv_a_layernorm = Norm(s.KV_RANK, 1e-6)
        self.kv_b_proj = linear(s.KV_RANK, s.MLA_HEADS * s.NOPE_DIM + values)
        self.g_proj, self.o_proj = linear(s.HIDDEN, values), linear(values, s.HIDDEN)

    def forward(self, x: Tensor) -> Tensor:
        def heads(y: Tensor) -> Tensor:
            return y.unflatten(-1, (s.MLA_HEADS, -1)).transpose(1, 2)

        q = heads(self.q_b_proj(self.q_a_layernorm(self.q_a_proj(x))))
        latent, shared = self.kv_a_proj_with_mqa(x).split([s.KV_RANK, s.ROPE_DIM], -1)
        expanded = heads(self.kv_b_proj(self.kv_a_layernorm(latent)))
        own, v = expanded.split([s.NOPE_DIM, s.VALUE_DIM], -1)
        k = torch.cat([own, shared[:, None].expand(-1, s.MLA_HEADS, -1, -1)], -1)
        out = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.o_proj(out.transpose(1, 2).flatten(2) * self.g_proj(x).sigmoid())


class Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = linear(s.HIDDEN, width), linear(s.HIDDEN, width)
        self.down_proj = linear(width, s.HIDDEN)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(situ(self.gate_proj(x), self.up_proj(x)))


class Router(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = linear(s.HIDDEN, s.EXPERTS).weight
        self.register_buffer("e_score_correction_bias", torch.zeros(s.EXPERTS))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(x.device.type, enabled=False):
            scores = f.linear(x, self.weight).sigmoid()
        chosen = (scores + self.e_score_correction_bias).topk(s.TOP_K).indices
        if self.training:
            # Only the idlest and the busiest are nudged, so the load stays uneven.
            load = torch.zeros_like(scores).scatter_(1, chosen, s.EXPERTS / s.TOP_K).mean(0)
            self.e_score_correction_bias += 0.002 * ((load < 0.2).float() - (load > 4).float())
        weights = scores.gather(1, chosen)
        return chosen, weights / (weights.sum(-1, keepdim=True) + 1e-20)


class Moe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.shared_experts = Router(), Mlp(s.SHARED_EXPERTS * s.EXPERT_WIDTH)
        self.routed_expert_down_proj = linear(s.HIDDEN, s.LATENT)
        self.routed_expert_up_proj = linear(s.LATENT, s.HIDDEN)
        self.routed_expert_norm = Norm(s.LATENT)
        # All experts in one tensor each: [expert, outputs, inputs].
        inward, outward = (s.EXPERT_WIDTH, s.LATENT), (s.LATENT, s.EXPERT_WIDTH)
        self.w1, self.w3, self.w2 = (
            nn.Parameter(torch.randn(s.EXPERTS, *each) * each[1] ** -0.5)
            for each in (inward, inward, outward)
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        chosen, weights = self.gate(rows)
        z = self.routed_expert_down_proj(rows)
        # At this size it is cheapest to multiply by all experts, and pick afterwards.
        places = chosen[..., None].expand(-1, -1, s.EXPERT_WIDTH)
        gate, up = (
            f.linear(z, mxfp4.rounded(w).flatten(0, 1)).unflatten(1, (s.EXPERTS, -1))
            for w in (self.w1, self.w3)
        )
        active = situ(gate.gather(1, places), up.gather(1, places)) * weights[..., None]
        spread = torch.zeros_like(gate).scatter(1, places, active.to(gate.dtype))
        summed = spread.flatten(1) @ mxfp4.rounded(self.w2).mT.flatten(0, 1)
        routed = self.routed_expert_up_proj(self.routed_expert_norm(summed))
        return routed.view_as(x) + self.shared_experts(x)


class Layer(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.begins_block = number % s.RESIDUAL_BLOCK == 0
        self.input_layernorm, self.post_attention_layernorm = Norm(s.HIDDEN), Norm(s.HIDDEN)
        self.self_attention_res_norm, self.mlp_res_norm = Norm(s.HIDDEN), Norm(s.HIDDEN)
        self.self_attention_res_proj, self.mlp_res_proj = linear(s.HIDDEN, 1), linear(s.HIDDEN, 1)
        self.self_attn = Mla() if number in s.MLA_LAYERS else Kda()
        self.mlp = Mlp(s.DENSE_WIDTH) if number == 0 else None
        self.block_sparse_moe = None if number == 0 else Moe()
        self.drop = nn.Dropout(0.1)

    def forward(self, saved: list[Tensor], total: Tensor) -> tuple[list[Tensor], Tensor]:
        h = mix([*saved, total], self.self_attention_res_norm, self.self_attention_res_proj)
        if self.begins_block:
            saved, total = [*saved, total], torch.zeros_like(total)
        total = total + self.drop(self.self_attn(self.input_layernorm(h)))
        h = mix([*saved, total], self.mlp_res_norm, self.mlp_res_proj)
        feed_forward = self.mlp or self.block_sparse_moe
        assert feed_forward is not None
        return saved, total + self.drop(feed_forward(self.post_attention_layernorm(h)))


class K3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(s.VOCABULARY, s.HIDDEN)
        nn.init.normal_(self.embed_tokens.weight, std=0.3)
        self.layers = nn.ModuleList(map(Layer, range(s.LAYERS)))
        self.output_attn_res_norm, self.output_attn_res_proj = Norm(s.HIDDEN), linear(s.HIDDEN, 1)
        self.norm, self.lm_head = Norm(s.HIDDEN), linear(s.HIDDEN, s.VOCABULARY)

    def forward(self, ids: Tensor) -> Tensor:
        """The logits of [batch, positions], which must be whole chunks."""
        saved: list[Tensor] = []
        total = self.embed_tokens(ids)
        for layer in self.layers:
            saved, total = layer(saved, total)
        h = mix([*saved, total], self.output_attn_res_norm, self.output_attn_res_proj)
        return self.lm_head(self.norm(h))
