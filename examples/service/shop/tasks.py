from telemetry_core import log

from .celery import app


@app.task(autoretry_for=[ConnectionError], max_retries=2, default_retry_delay=0)
def send_receipt(email):
    log.info(f"sending a receipt to {email}")
    raise ConnectionError(f"the mail server refused {email}")
