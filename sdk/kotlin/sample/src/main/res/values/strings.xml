<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">snapserve chat</string>
    <string name="default_model" translatable="false">ibm-granite/granite-4.0-350m:Q8_0</string>
    <string name="model">Model</string>
    <string name="question">Ask something</string>
    <string name="send">Send</string>
    <string name="stop">Stop</string>
    <string name="stopped">Stopped</string>
    <string name="answering">Answering</string>
    <string name="turn">You: %1$s\n\n</string>
    <string name="speed">%1$.1f tokens a second on %2$s</string>
</resources>
