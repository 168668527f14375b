"""Sending the monitor's messages to an MQTT broker or a webhook. Each library is imported only if it is used."""
