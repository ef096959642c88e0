"""Readers for the formats that traces arrive in: OTLP, CozeLoop, application logs and Langfuse exports."""
