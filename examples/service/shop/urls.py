from django.urls import path

from . import views

urlpatterns = [
    path("customers/<str:email>/balance", views.balance),
    path("customers/<str:email>/receipt", views.receipt),
]
