import json

from django.http import JsonResponse


def api(request, action, **arguments):
    form = json.loads(request.body)
    return JsonResponse({"result": action(form, **arguments)})
