"""Holds a chat of two turns: python examples/chat.py ibm-granite/granite-4.0-350m:Q8_0"""

import sys

from snapserve import AutoModelForCausalLM

with AutoModelForCausalLM.from_pretrained(sys.argv[1]) as model:
    messages = []
    for question in ("What is the capital of France?", "And of Italy?"):
        print(f"> {question}")
        messages.append({"role": "user", "content": question})
        prompt = model.tokenizer.apply_chat_template(messages)
        streamer = model.generate(prompt, max_new_tokens=64, temperature=0, stream=True)
        for piece in streamer:
            print(piece, end="", flush=True)

        reply = streamer.output
        assert reply is not None
        messages.append({"role": "assistant", "content": reply.text})
        print(f"\n[{reply.profile.decode_speed:.0f} tokens a second on {reply.profile.device}]")
