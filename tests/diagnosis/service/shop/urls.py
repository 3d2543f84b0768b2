from django.urls import path

from . import accounts, billing, orders, shipping
from .views import api

urlpatterns = [
    path("customers", api, {"action": accounts.register}),
    path("customers/<email>", api, {"action": accounts.profile}),
    path("customers/<email>/close", api, {"action": accounts.close}),
    path("invitations", api, {"action": accounts.invite}),
    path("orders", api, {"action": orders.place}),
    path("orders/track", api, {"action": orders.track}),
    path("orders/reschedule", api, {"action": orders.reschedule}),
    path("reviews", api, {"action": orders.review}),
    path("refunds", api, {"action": billing.refund}),
    path("charges", api, {"action": billing.charge}),
    path("labels", api, {"action": shipping.label}),
    path("quotes", api, {"action": shipping.quote}),
]
