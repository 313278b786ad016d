"""The live service: it stores readings, keeps each house's model trained, forecasts at every step and sends alerts.

Imports point down this list:

    web/                     the HTTP API and the dashboard
    service                  the API shared by HTTP and MQTT, and the wiring of the background threads
    mqtt/                    readings in; forecasts, alerts and Home Assistant's discovery out
    alerts/                  measured and forecast conditions, their episodes, and the delivery of alerts
    jobs/                    forecasts, training and the reading of uploads, in worker processes
    weather_fetcher          when to fetch each house's weather
    history, track_record    from stored readings to a clean log, and the scores of issued forecasts
    ingest/                  from JSON payloads and uploaded files to readings
    store/                   the SQLite database: all SQL, the migrations and the stored JSON
    sensors                  the latest value of each live field, on which measured alerts depend
    houses, readings, status, config, notifications, clock, errors    the shared value types
"""
