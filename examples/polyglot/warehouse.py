"""The bottom of the chain: warehouse.py PORT"""

import time
from concurrent.futures import ThreadPoolExecutor

import serve

workers = ThreadPoolExecutor(4)


def warehouse(path, _headers):
    if path == "/broken":
        return 503, b"the warehouse is closed\n"
    if path == "/slow":
        time.sleep(0.4)
    if path == "/scarce":  # 40 requests a second, and a queue without end
        workers.submit(time.sleep, 0.1).result()
    return 200, b"in stock\n"


serve.forever(warehouse)
