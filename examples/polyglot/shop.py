"""The top of the chain: shop.py PORT STOCK_URL"""

import sys
import time
import urllib.error
import urllib.request

import serve

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def shop(path, headers):
    if path == "/slow":
        time.sleep(0.4)
    # This header is all that the service does for curfew.
    passed_on = {"Curfew-Context": headers.get("Curfew-Context", "")}
    try:
        with direct.open(urllib.request.Request(sys.argv[2] + path, headers=passed_on)) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as failure:
        with failure:
            return failure.code, failure.read()
    except OSError:
        return 502, b"stock cannot be reached\n"


serve.forever(shop)
